// InternVL takes each frame as one tile, and numbers them. Its file of settings for video is not
// read, since InternVL3.5's has a size and statistics that do not fit the tower.
#include "families/parts/closest_tiles.h"
#include "families/video/common.h"

namespace percepta::families::video {
namespace {

class Internvl : public VideoRule {
 public:
  Internvl(int side, int64_t rows, Filter filter)
      : VideoRule({.fewest_rows = rows}), side_(side), filter_(filter) {}

  Ticks sample(const Timeline& clip, const Sampling& sampling) const override {
    constexpr int kInTheAuthorsExamples = 8;
    return middles_of_spans(clip, count_of(clip, sampling, kInTheAuthorsExamples));
  }

  void resize(Recipe& recipe, int64_t /*frames*/, const TokenLimits& /*limits*/) const override {
    recipe.resize_like(media::ResizeLibrary::kTorchvision);
    recipe.add(recipe.resize(recipe.original(), Size::square(side_), filter_));
  }

  void lay_out(const Sampled& /*clip*/, PromptLayout& layout) const override {
    for (int frame = 0; frame < layout.piece_count(); ++frame) {
      layout.add_text(fmt::format("{}Frame{}: ", frame > 0 ? "\n" : "", frame + 1));
      layout.add_piece(frame, kInternvlMarkers);
    }
  }

 private:
  int side_;
  Filter filter_;
};

}  // namespace

Rule internvl(int side, int64_t rows, Filter filter) {
  return std::make_unique<Internvl>(side, rows, filter);
}

}  // namespace percepta::families::video

// Gemma 4 takes a fixed number of frames, each as a small picture after its time.
#include "families/parts/gemma4.h"

#include "families/video/common.h"

namespace percepta::families::video {
namespace {

class Gemma4 : public VideoRule {
 public:
  Gemma4(const VideoSettings& settings, const gemma4::CellBudget& of_pictures, int64_t longest)
      : VideoRule({settings.is_own ? settings.values.to_json() : "", "<|video|>", 1, kFewestRows}),
        budget_(frame_budget(settings, of_pictures)),
        longest_(longest),
        frames_(settings.values.count("num_frames", 32)) {}

  Ticks sample(const Timeline& clip, const Sampling& sampling) const override {
    return starts_of_spans(clip, count_of(clip, sampling, frames_));
  }

  void resize(Recipe& recipe, int64_t /*frames*/, const TokenLimits& limits) const override {
    recipe.resize_like(media::ResizeLibrary::kTorchvision);
    budget_(recipe, limits, longest_);
  }

  void lay_out(const Sampled& clip, PromptLayout& layout) const override {
    for (int frame = 0; frame < layout.piece_count(); ++frame) {
      layout.add_text(
          fmt::format("{}{} ", frame > 0 ? " " : "", minutes_and_seconds(clip.times[frame])));
      layout.add_piece(frame, {"<|image>", "<image|>"});
    }
  }

 private:
  gemma4::CellBudget budget_;
  int64_t longest_;
  int frames_;
};

}  // namespace

gemma4::CellBudget frame_budget(const VideoSettings& settings, gemma4::CellBudget budget) {
  constexpr int kUsualCells = 70;
  budget.cells =
      settings.is_own ? settings.values.count("max_soft_tokens", kUsualCells) : kUsualCells;
  budget.filter = settings.filter;
  require_integer(settings.values, "pooling_kernel_size", budget.patches);
  require_integer(settings.values, "patch_size", budget.side / budget.patches);
  return budget;
}

Rule gemma(const Source& source, const gemma4::CellBudget& budget, int64_t longest) {
  return std::make_unique<Gemma4>(VideoSettings(source, budget.filter), budget, longest);
}

}  // namespace percepta::families::video

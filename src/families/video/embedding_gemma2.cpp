// EmbeddingGemma 2 takes a frame a second, up to a limit, and makes one vector of them all.
#include "families/parts/gemma4.h"
#include "families/video/common.h"

namespace percepta::families::video {
namespace {

class EmbeddingGemma2 : public VideoRule {
 public:
  EmbeddingGemma2(const VideoSettings& settings, const gemma4::CellBudget& of_pictures,
                  int64_t longest)
      : VideoRule({.settings = settings.is_own ? settings.values.to_json() : "",
                   .placeholder = "<|video|>",
                   .frames_a_vector = settings.values.integer("max_frames", 1, 1024, 32)}),
        budget_(frame_budget(settings, of_pictures)),
        longest_(longest),
        fps_(settings.fps(1)) {
    require_text(settings.values, "overflow_strategy", "uniform");
    require_flag(settings.values, "add_timestamps", false);
  }

  Ticks sample(const Timeline& clip, const Sampling& sampling) const override {
    const double fps = std::min(sampling.fps.value_or(fps_), clip.rate);
    const int64_t at_rate = std::max<int64_t>(1, truncated(clip.seconds() * fps));
    // Someone who gives a rate wants it kept, and gets a vector for each run of frames.
    const int64_t most =
        sampling.most_frames.value_or(sampling.fps ? INT32_MAX : form().frames_a_vector);
    Ticks ticks;
    for (const double index :
         evenly_between(0, static_cast<double>(at_rate - 1), std::min(at_rate, most))) {
      const double whole = at_rate <= most ? static_cast<double>(ticks.size()) : std::floor(index);
      ticks.push_back(std::min(clip.ticks - 1, truncated(whole * (clip.rate / fps))));
    }
    return ticks;
  }

  void resize(Recipe& recipe, int64_t /*frames*/, const TokenLimits& limits) const override {
    recipe.resize_like(media::ResizeLibrary::kTorchvision);
    budget_(recipe, limits, longest_);
  }

  void lay_out(const Sampled& /*clip*/, PromptLayout& layout) const override {
    for (int frame = 0; frame < layout.piece_count(); ++frame)
      layout.add_piece(frame, {"<|image>", "<image|>"});
  }

 private:
  gemma4::CellBudget budget_;
  int64_t longest_;
  double fps_;
};

}  // namespace

Rule embedding_gemma2(const Source& source, const gemma4::CellBudget& budget, int64_t longest) {
  return std::make_unique<EmbeddingGemma2>(VideoSettings(source, budget.filter), budget, longest);
}

}  // namespace percepta::families::video

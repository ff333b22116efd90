// A tower with no language model takes a frame a second, each as a picture.
#include "families/video/common.h"

namespace percepta::families::video {
namespace {

class Plain : public VideoRule {
 public:
  explicit Plain(const VisionFamily& family) : VideoRule({}), family_(family) {}

  /// Whichever frame is shown at each instant.
  Ticks sample(const Timeline& clip, const Sampling& sampling) const override {
    constexpr double kRounding = 1e-6;
    const double step = std::max(clip.rate / sampling.fps.value_or(1), 1.0);
    const int64_t count =
        truncated(std::ceil((static_cast<double>(clip.ticks) - kRounding) / step));
    if (sampling.most_frames && count > *sampling.most_frames)
      return starts_of_spans(clip, *sampling.most_frames);
    Ticks ticks{0};
    for (int64_t i = 1; i < count; ++i)
      ticks.push_back(
          std::min(truncated(static_cast<double>(i) * step + kRounding), clip.ticks - 1));
    return ticks;
  }

  void resize(Recipe& recipe, int64_t /*frames*/, const TokenLimits& limits) const override {
    family_.tile(recipe, limits);
  }

  void lay_out(const Sampled& /*clip*/, PromptLayout& layout) const override {
    layout.add_all_pieces();
  }

 private:
  const VisionFamily& family_;
};

}  // namespace

Rule plain(const VisionFamily& family) { return std::make_unique<Plain>(family); }

}  // namespace percepta::families::video

// GLM takes frames in pairs, each followed by its time. GLM-4.6V chooses its rate by the length.
#include "families/parts/qwen_vl.h"
#include "families/video/common.h"

namespace percepta::families::video {
namespace {

double up(double value) { return std::ceil(value); }
double down(double value) { return std::floor(value); }

/// It has the architecture of GLM-4.5V, so in llama.cpp's GGUF only the name tells.
bool is_glm46(const Source& source, const Settings& settings) {
  const std::string name = source.settings.text("general.name", "");
  return source.is_checkpoint("glm46v") ||
         settings.text("video_processor_type", "").starts_with("Glm46V") ||
         settings.text("processor_class", "").starts_with("Glm46V") ||
         name.find("4.6") != std::string::npos;
}

class Glm : public VideoRule {
 public:
  Glm(const Source& source, const VideoSettings& settings, const Cells& cells)
      : VideoRule({settings.values.to_json(), "", 2, kFewestRows}),
        is_glm46_(is_glm46(source, settings.values)),
        area_(settings, cells, {12544, is_glm46_ ? 100352000 : 47040000}),
        fps_(settings.fps(2)),
        longest_(settings.values.real("max_duration", 300)) {}

  Ticks sample(const Timeline& clip, const Sampling& sampling) const override {
    Ticks ticks = is_glm46_ ? by_length(clip, sampling) : by_rate(clip, sampling);
    if (ticks.size() % 2 == 1) ticks.push_back(ticks.back());
    return ticks;
  }

  void resize(Recipe& recipe, int64_t frames, const TokenLimits& limits) const override {
    recipe.resize_like(media::ResizeLibrary::kTorchvision);
    area_(recipe, frames, limits);
  }

  void lay_out(const Sampled& clip, PromptLayout& layout) const override {
    layout.add_text("<|begin_of_video|>");
    for (int pair = 0; pair < layout.piece_count(); ++pair) {
      layout.add_piece(pair, {"<|begin_of_image|>", "<|end_of_image|>"});
      const double time = clip.times[size_t{2} * pair];
      layout.add_text(is_glm46_ ? fmt::format("{:.1f} seconds", time)
                                : std::to_string(truncated(time)));
    }
    layout.add_text("<|end_of_video|>");
  }

 private:
  Ticks by_rate(const Timeline& clip, const Sampling& sampling) const {
    const double fps = sampling.fps.value_or(fps_);
    const int64_t at_rate =
        std::max<int64_t>(truncated(std::min(clip.seconds(), longest_) * fps), 1);
    const int64_t count =
        sampling.most_frames ? std::min<int64_t>(at_rate, *sampling.most_frames) : at_rate;
    if (count >= 2 * clip.ticks || (clip.seconds() > longest_ && count >= clip.ticks))
      return starts_of_spans(clip, clip.ticks);
    std::vector<double> instants = evenly_between(0, clip.seconds(), count);
    const bool is_spread = clip.seconds() > longest_ || count < at_rate;
    for (int64_t i = 0; i < count; ++i)
      instants[i] = is_spread ? instants[i] * clip.rate : static_cast<double>(i) * clip.rate / fps;
    return ticks_at(instants, clip, up);
  }

  static Ticks by_length(const Timeline& clip, const Sampling& sampling) {
    const double seconds = std::min(clip.seconds(), 2400.0);
    const double fps = sampling.fps.value_or(seconds <= 30 ? 6 : seconds <= 300 ? 2 : 1);
    const int64_t count =
        std::clamp<int64_t>(truncated(seconds * fps), 1, sampling.most_frames.value_or(640));
    Ticks ticks;
    double next = 0;
    for (int64_t tick = 0; tick < clip.ticks && std::ssize(ticks) <= count; ++tick) {
      if (static_cast<double>(tick) * (1 / clip.rate) < next) continue;
      ticks.push_back(tick);
      next += 1 / fps;
      if (next >= std::floor(clip.seconds())) break;
    }
    if (std::ssize(ticks) == count) return ticks;
    const bool spans_all = clip.ticks < count || std::ssize(ticks) > count;
    const auto last = static_cast<double>(spans_all ? clip.ticks - 1 : ticks.back());
    return ticks_at(evenly_between(0, last, count), clip, down);
  }

  bool is_glm46_;
  ClipArea area_;
  double fps_;
  double longest_;  ///< A longer clip gets as many frames as one of this length.
};

}  // namespace

Rule glm(const Source& source, const Cells& cells) {
  return std::make_unique<Glm>(source, VideoSettings(source, cells.filter), cells);
}

}  // namespace percepta::families::video

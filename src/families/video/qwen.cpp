// Qwen's models take frames in pairs. Qwen2.5-VL has the time in its positions, and Qwen3-VL in
// its prompt.
#include "families/parts/qwen_vl.h"
#include "families/video/common.h"
#include "media/sizing.h"

namespace percepta::families::video {
namespace {

/// The rate is that of Qwen's own tools. For Qwen2-VL, transformers would take every frame.
struct FrameCount {
  double fps;
  int least;
  int most;

  explicit FrameCount(const VideoSettings& settings)
      : fps(settings.fps(2)),
        least(settings.values.count("min_frames", 4)),
        most(settings.values.count("max_frames", 768)) {}

  int64_t operator()(const Timeline& clip, const Sampling& sampling) const {
    const int64_t at_rate = truncated(clip.seconds() * sampling.fps.value_or(fps));
    return std::min<int64_t>(
        {std::max<int64_t>(at_rate, least), sampling.most_frames.value_or(most), clip.ticks});
  }
};

class Qwen2 : public VideoRule {
 public:
  Qwen2(const Source& source, const VideoSettings& settings, const Cells& cells, QwenPrompt prompt)
      : VideoRule({settings.values.to_json(), prompt.placeholder, 2, kFewestRows}),
        prompt_(std::move(prompt)),
        count_(settings),
        cell_(cells.side),
        filter_(settings.filter) {
    require_pairs(settings, cells);
    constexpr Bounds kOfVideo{128, 768};
    const int64_t area = Size::square(cell_).area();
    pixels_ = prompt_.has_own_limits
                  ? Bounds{kOfVideo.least * area, kOfVideo.most * area}
                  : AreaRule(source.with_processor(settings.values), cell_,
                             source.is_gguf() && !settings.is_own ? Bounds{4, 16384} : kOfVideo)
                        .pixels();
    if (settings.values.flag("cap_pixels_per_frame", false)) {
      const int tokens = settings.values.integer("max_video_tokens", 1, 1 << 24, 128000);
      clip_pixels_ = truncated(static_cast<double>(tokens * area) * 0.9);
    }
  }

  Ticks sample(const Timeline& clip, const Sampling& sampling) const override {
    return starts_of_spans(clip, std::max<int64_t>(count_(clip, sampling) / 2 * 2, 1));
  }

  void resize(Recipe& recipe, int64_t frames, const TokenLimits& limits) const override {
    recipe.resize_like(media::ResizeLibrary::kTorchvision);
    Bounds pixels = pixels_;
    if (clip_pixels_) {
      pixels.most = std::max(std::min(pixels.most, 2 * *clip_pixels_ / frames),
                             truncated(1.05 * static_cast<double>(pixels.least)));
    }
    pixels = pixels.under(limits, Size::square(cell_).area());
    AreaRule::check_aspect_ratio(recipe.picture());
    const Size size = media::with_area_between(recipe.picture(), cell_, pixels.least, pixels.most);
    recipe.add(recipe.resize(recipe.original(), size, filter_));
  }

  void lay_out(const Sampled& clip, PromptLayout& layout) const override {
    layout.add_text(prompt_.markers.before);
    for (int pair = 0; pair < layout.piece_count(); ++pair)
      layout.add_piece(pair, position_of(pair, clip));
    layout.add_text(prompt_.markers.after);
  }

 private:
  int position_of(int pair, const Sampled& clip) const {
    const int steps = prompt_.positions_a_second;
    if (steps == 0) return pair;
    // The reference multiplies in floats.
    const double position =
        clip.rate ? static_cast<float>(pair) *
                        (static_cast<float>(steps) * static_cast<float>(2 / *clip.rate))
                  : (clip.times[size_t{2} * pair] - clip.times.front()) * steps + 1e-6;
    return static_cast<int>(std::min(position, 1e9));
  }

  QwenPrompt prompt_;
  FrameCount count_;
  int cell_;
  Filter filter_;
  Bounds pixels_;                       ///< Of a frame.
  std::optional<int64_t> clip_pixels_;  ///< Of one frame of each pair, in all.
};

class Qwen3 : public VideoRule {
 public:
  Qwen3(const Source& source, const VideoSettings& settings, const Cells& cells)
      : VideoRule(ClipArea::form(source, settings, "<|video_pad|>")),
        count_(settings),
        area_(source, settings, cells, {4096, 25165824}) {}

  Ticks sample(const Timeline& clip, const Sampling& sampling) const override {
    const auto last = static_cast<double>(clip.ticks - 1);
    return ticks_at(evenly_between(0, last, count_(clip, sampling)), clip,
                    [](double value) { return std::nearbyint(value); });
  }

  void resize(Recipe& recipe, int64_t frames, const TokenLimits& limits) const override {
    recipe.resize_like(media::ResizeLibrary::kTorchvision);
    area_(recipe, frames, limits);
  }

  void lay_out(const Sampled& clip, PromptLayout& layout) const override {
    for (int pair = 0; pair < layout.piece_count(); ++pair) {
      const double* times = &clip.times[size_t{2} * pair];
      layout.add_text(fmt::format("<{:.1f} seconds>", (times[0] + times[1]) / 2));
      layout.add_piece(pair, kQwenMarkers);
    }
  }

 private:
  FrameCount count_;
  ClipArea area_;
};

}  // namespace

Rule qwen2(const Source& source, const Cells& cells, const QwenPrompt& prompt) {
  return std::make_unique<Qwen2>(source, VideoSettings(source, cells.filter), cells, prompt);
}

Rule qwen3(const Source& source, const Cells& cells) {
  return std::make_unique<Qwen3>(source, VideoSettings(source, cells.filter), cells);
}

}  // namespace percepta::families::video

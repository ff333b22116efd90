// Qwen's models take frames in pairs. Qwen2.5-VL has the time in its positions, and Qwen3-VL in
// its prompt.
#include "base/numbers.h"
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

/// The frames and their size are those of the authors' qwen-vl-utils. The processor's own limits
/// on pixels apply to what that gives it.
class Qwen2 : public VideoRule {
 public:
  Qwen2(const Source& source, const VideoSettings& settings, const Cells& cells, QwenPrompt prompt)
      : VideoRule({settings.values.to_json(), prompt.placeholder, 2, kFewestRows}),
        prompt_(std::move(prompt)),
        count_(settings),
        cell_(cells.side),
        filter_(settings.filter),
        processor_(source.with_processor(settings.values), cell_, {4, 16384}),
        context_(settings.values.integer("max_video_tokens", 1, 1 << 24, 128000)) {
    require_pairs(settings, cells);
  }

  Ticks sample(const Timeline& clip, const Sampling& sampling) const override {
    Ticks ticks(std::max<int64_t>(count_(clip, sampling) / 2 * 2, 1));
    for (int64_t i = 0; i < std::ssize(ticks); ++i)
      ticks[i] = std::min(rounded_linspace(i, std::ssize(ticks), clip.ticks - 1), clip.ticks - 1);
    return ticks;
  }

  void resize(Recipe& recipe, int64_t frames, const TokenLimits& limits) const override {
    constexpr Bounds kCells{128, 768};
    recipe.resize_like(media::ResizeLibrary::kTorchvision);
    const int64_t area = Size::square(cell_).area();
    // The clip may fill nine tenths of the model's context.
    const int64_t of_clip = truncated(0.9 * static_cast<double>(context_ * area));
    const int64_t share = 2 * of_clip / round_up(frames, 2);
    const int64_t least = kCells.least * area;
    const int64_t most =
        std::clamp(share, truncated(1.05 * static_cast<double>(least)), kCells.most * area);
    const Bounds pixels = Bounds{least, most}.under(limits, area);
    AreaRule::check_aspect_ratio(recipe.picture());
    const Size size = media::with_area_between(recipe.picture(), cell_, pixels.least, pixels.most);
    Canvas frame = recipe.resize(recipe.original(), size, Filter::kBicubic);
    if (!prompt_.ignores_processor_limits && !limits.least && !limits.most)
      frame = recipe.resize(frame, processor_(size, {}), filter_);
    recipe.add(frame);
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
  AreaRule processor_;
  int64_t context_;  ///< In tokens.
};

class Qwen3 : public VideoRule {
 public:
  Qwen3(const VideoSettings& settings, const Cells& cells)
      : VideoRule({settings.values.to_json(), "<|video_pad|>", 2, kFewestRows}),
        count_(settings),
        area_(settings, cells, {4096, 25165824}) {}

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
  return std::make_unique<Qwen3>(VideoSettings(source, cells.filter), cells);
}

}  // namespace percepta::families::video

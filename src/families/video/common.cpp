#include "families/video/common.h"

#include <limits>

#include "families/parts/qwen_vl.h"
#include "media/sizing.h"

namespace percepta::families::video {
namespace {

/// A tower's graph normalises, and so does it in the same way for both.
void require_same_statistics(const Source& source, const Settings& of_video) {
  const Settings of_pictures = source.is_gguf() ? source.tower : source.processor();
  // Empty if it is not stated.
  const auto value_of = [](const Settings& settings, std::string_view key) {
    if (key != "rescale_factor" && !settings.flag("do_normalize", true))
      return std::vector<double>(kRgb, key == "image_mean" ? 0 : 1);
    std::vector<double> values = settings.has(key) ? settings.reals(key) : std::vector<double>();
    if (values.size() == 1) values.resize(kRgb, values.front());
    return values;
  };
  for (const char* key : {"image_mean", "image_std", "rescale_factor"}) {
    const std::vector<double> own = value_of(of_video, key);
    const std::vector<double> others = value_of(of_pictures, key);
    const auto is_close = [](double a, double b) { return std::abs(a - b) < 1e-6; };
    if (own.empty() || others.empty() || std::ranges::equal(own, others, is_close)) continue;
    of_video.reject(
        of_video.flag("do_normalize", true) ? key : "do_normalize",
        "images are normalised differently; use the same settings for images and video");
  }
}

}  // namespace

VideoSettings::VideoSettings(const Source& source, Filter usual)
    : values(source.model.processor(info_of(source.kind).processor)) {
  const std::optional<Settings> own = source.model.video_processor();
  is_own = own.has_value();
  if (own) {
    values = *own;
    require_same_statistics(source, values);
    require_flag(values, "do_rescale", source.processor().flag("do_rescale", true));
    require_flag(values, "do_center_crop", false);
  }
  filter = read_filter(source.with_processor(values), usual);
}

std::vector<double> evenly_between(double first, double last, int64_t count) {
  if (count <= 1) return {first};
  const double step = (last - first) / static_cast<double>(count - 1);
  std::vector<double> values(count, last);
  for (int64_t i = 0; i + 1 < count; ++i) values[i] = static_cast<double>(i) * step + first;
  return values;
}

Ticks ticks_at(std::span<const double> values, const Timeline& clip, double (*round)(double)) {
  Ticks ticks;
  for (const double value : values) {
    const int64_t tick = std::min(truncated(round(value)), clip.ticks - 1);
    if (ticks.empty() || tick > ticks.back()) ticks.push_back(tick);
  }
  return ticks;
}

Ticks starts_of_spans(const Timeline& clip, int64_t count) {
  Ticks ticks(count);
  for (int64_t i = 0; i < count; ++i) ticks[i] = i * clip.ticks / count;
  return ticks;
}

Ticks middles_of_spans(const Timeline& clip, int64_t count) {
  Ticks ticks(count);
  for (int64_t i = 0; i < count; ++i) ticks[i] = (2 * i + 1) * clip.ticks / (2 * count);
  return ticks;
}

int64_t count_of(const Timeline& clip, const Sampling& sampling, int usual) {
  int64_t count = sampling.most_frames.value_or(usual);
  if (sampling.fps) {
    const int64_t at_rate = truncated(clip.seconds() * *sampling.fps);
    count = sampling.most_frames ? std::min(count, at_rate) : at_rate;
  }
  return std::clamp<int64_t>(count, 1, clip.ticks);
}

std::string minutes_and_seconds(double time) {
  return fmt::format("{:02}:{:02}", truncated(time) / 60, truncated(time) % 60);
}

void require_pairs(const VideoSettings& settings, const Cells& cells) {
  require_integer(settings.values, "temporal_patch_size", 2);
  require_integer(settings.values, "merge_size", cells.merge);
  require_integer(settings.values, "patch_size", cells.side / cells.merge);
}

ClipArea::ClipArea(const VideoSettings& settings, const Cells& cells, Bounds published)
    : cells_(cells), filter_(settings.filter), pixels_(published) {
  require_pairs(settings, cells);
  if (!settings.is_own) return;  // A picture's limits are not meant for a whole clip.
  const auto read = [&](const char* key, const char* older_key, int64_t usual) {
    return settings.values.integer(settings.values.has(key) ? key : older_key, 1,
                                   std::numeric_limits<int>::max(), usual);
  };
  pixels_ = {read("size.shortest_edge", "min_pixels", published.least),
             read("size.longest_edge", "max_pixels", published.most)};
  if (settings.values.flag("cap_pixels_per_frame", false))
    most_cells_ = settings.values.count("max_video_tokens", 768);
}

void ClipArea::operator()(Recipe& recipe, int64_t frames, const TokenLimits& limits) const {
  const int64_t in_pairs = frames + frames % 2;
  const int64_t cell = Size::square(cells_.side).area();
  Bounds pixels = pixels_;
  if (most_cells_) {
    pixels.most = frames * std::max(std::min(*most_cells_ * cell, pixels.most / frames),
                                    truncated(1.05 * static_cast<double>(pixels.least)));
  }
  pixels = pixels.under(limits, in_pairs * cell);
  const Size frame = media::with_sides_at_least(recipe.picture(), cells_.side);
  AreaRule::check_aspect_ratio(frame);
  const Size size =
      media::with_area_between(frame, cells_.side, pixels.least, pixels.most, 0, in_pairs);
  recipe.add(recipe.resize(recipe.original(), size, filter_));
}

}  // namespace percepta::families::video

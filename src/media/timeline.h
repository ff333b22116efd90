#pragma once

#include <cstdint>
#include <span>

namespace percepta::media {

/// A clip at a constant rate, as every model's sampling takes it to be. Where the rate varies, a
/// tick is whichever frame is shown at that instant, so that sampling is even in time.
struct Timeline {
  int64_t ticks = 1;
  double rate = 1;
  bool is_frame_by_frame = true;  ///< Tick i is frame i.

  /// `end` and `stated_rate` are 0 if they are not known. There must be a frame.
  static Timeline of(std::span<const double> times, double end, double stated_rate);

  double seconds() const { return static_cast<double>(ticks) / rate; }
  /// From the first frame.
  double time_of(int64_t tick) const { return static_cast<double>(tick) / rate; }
  int64_t frame_at(int64_t tick, std::span<const double> times) const;
};

/// `end` if it is after the last frame's start. Else that frame is taken to last as long as most.
double end_of(std::span<const double> times, double end, double stated_rate);

}  // namespace percepta::media

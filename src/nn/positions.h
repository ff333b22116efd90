#pragma once

#include "nn/binder.h"
#include "nn/grids.h"

namespace percepta::nn {

/// How a table of learned positions is stretched to another grid. All but the first place cells at
/// their centres.
enum class Resampling {
  kLinearByCorners,
  kLinear,  ///< Repeats the edge.
  /// As kLinear, but scaled to a tenth of a cell more, which guards PyTorch's `scale_factor` from
  /// rounding down.
  kLinearByScaleFactor,
  kLinearFading,       ///< Is zero beyond the edge.
  kCubic,              ///< PyTorch's: a = −0.75, repeats the edge.
  kLinearAntialiased,  ///< Pillow's weights, as are the next.
  kCubicAntialiased,
};

/// `table`, which is a grid of `from` after `leading` rows, for each of `grids` in turn. The
/// leading rows come before each as they are.
Value resample(Value table, Size from, const Grids& grids, Resampling resampling,
               int64_t leading = 0);
/// The same, but stretched to a square of each grid's longer side, of which the grid is the top
/// left.
Value resample_and_crop(Value table, Size from, const Grids& grids, Resampling resampling);

/// Binds a table for a square grid of whatever side the file has.
struct PositionTable {
  Weight table;
  Size grid;

  PositionTable() = default;
  PositionTable(const Binder& tensor, int64_t width, int64_t leading = 0);
};

/// Whisper's fixed table: for each position, the sines and then the cosines.
Weight sinusoids(int64_t positions, int64_t width);

/// Two-dimensional rotary positions: half of a head's pairs turn with the row, half with the
/// column.
struct RotarySettings {
  double base = 10000;
  bool column_first = false;
  int origin = 0;
  /// The second half takes the frequencies that lie between the first's.
  bool staggered = false;
  /// Of each half's pairs only this many turn, through the same range of frequencies; 0 for all.
  int turning = 0;
  /// DINOv3's: a coordinate is that of a cell's centre, on a side that runs from −2π to 2π.
  bool is_relative = false;
};

inline constexpr int32_t kUnturned = -1;

/// For the cells of `grids`, taken in the order of `rows`, of which some may be `kUnturned`.
std::shared_ptr<const graph::Rotations> rotations_of(const Grids& grids,
                                                     std::span<const int32_t> rows,
                                                     int64_t head_width,
                                                     const RotarySettings& settings);
/// For the cells of `grids` in reading order, each grid after `leading` rows that do not turn.
std::shared_ptr<const graph::Rotations> rotations_after(int64_t leading, const Grids& grids,
                                                        int64_t head_width,
                                                        const RotarySettings& settings);

/// One-dimensional rotary positions, from 0 in each sequence. Only the first `turning` pairs turn.
std::shared_ptr<const graph::Rotations> rotations_along(const Grids& lengths, int64_t head_width,
                                                        int64_t turning, double base);

}  // namespace percepta::nn

#pragma once

#include "media/orientation.h"
#include "media/taps.h"

namespace percepta::media {

/// Resizes a picture while its lines arrive, in the order in which they are stored, and holds only
/// those that an output still needs. The result is that of resizing the upright picture.
class LineResizer {
 public:
  /// The taps are for the upright picture.
  LineResizer(Size stored, Orientation orientation, Taps across, Taps down);

  void add(ImageView lines, int threads);
  /// All the lines must have been added.
  Image finish(int threads) &&;

 private:
  void make_room(int lines);

  Orientation orientation_;
  Taps across_;  ///< `across_` and `down_` are for the picture as it is stored.
  Taps down_;
  int lines_added_ = 0;
  int outputs_done_ = 0;
  Image held_;  ///< The input of the vertical pass, from line `first_held_` to `end_held_`.
  int first_held_ = 0;
  int end_held_ = 0;
  Image result_;  ///< The output of the vertical pass.
};

}  // namespace percepta::media

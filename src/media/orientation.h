#pragma once

#include "media/image.h"

namespace percepta::media {

/// What makes a stored picture upright.
struct Orientation {
  bool transposes = false;
  bool mirrors_across = false;  ///< After that.
  bool mirrors_down = false;

  static Orientation of_exif(int orientation) {
    const bool transposes = orientation > 4;
    const int mirrors = (orientation - 1) % 4;
    return {transposes, mirrors == 1 || mirrors == 2, mirrors >= 2};
  }

  bool changes() const { return transposes || mirrors_across || mirrors_down; }
  Size operator()(Size stored) const {
    return transposes ? Size{stored.height, stored.width} : stored;
  }
  Image operator()(ImageView stored) const;
  /// Where to lay the stored picture on a background, so that the squares start at the upright
  /// picture's corner.
  Point corner_on_background(Size stored) const {
    constexpr int kPeriod = 2 * Background::kSquare;
    const auto offset = [](bool is_mirrored, int length) {
      return is_mirrored ? (Background::kSquare + kPeriod - length % kPeriod) % kPeriod : 0;
    };
    return {offset(transposes ? mirrors_down : mirrors_across, stored.width),
            offset(transposes ? mirrors_across : mirrors_down, stored.height)};
  }
};

}  // namespace percepta::media

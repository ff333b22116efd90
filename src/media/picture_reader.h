#pragma once

#include "base/cancellation.h"
#include "media/colour_conversion.h"
#include "media/orientation.h"

namespace percepta::media {

/// A picture as its decoder gives it. It can be read once, by any one of the read functions.
class PictureReader {
 public:
  /// The reader gives the pixels of `image`, which is not yet upright.
  explicit PictureReader(Image image, Orientation orientation = {},
                         ColourConversion conversion = {})
      : stored_(image.size()),
        orientation_(orientation),
        conversion_(std::move(conversion)),
        whole_(std::move(image)) {}

  /// Gives those lines of the stored picture that start at `top`, which stay until the next call.
  using Decode = std::function<ImageView(int top, int count)>;
  PictureReader(Size stored, Orientation orientation, ColourConversion conversion, Decode decode)
      : stored_(stored),
        orientation_(orientation),
        conversion_(std::move(conversion)),
        decode_(std::move(decode)) {}

  Size stored_size() const { return stored_; }
  Size upright_size() const { return orientation_(stored_); }
  Orientation orientation() const { return orientation_; }
  /// What the pixels still need to be in sRGB, if anything. It is left to the caller, who may
  /// shrink the picture first.
  const ColourConversion& conversion() const { return conversion_; }

  /// Reading then fails at the next strip once the flag, which must outlive the reader, is set.
  void watch(const CancelFlag& is_cancelled) { is_cancelled_ = &is_cancelled; }

  /// Calls `take` with each strip of so many `lines` of the stored picture, from the top.
  void read_strips(int lines, const std::function<void(ImageView)>& take) const;
  Image read_stored();
  Image read_upright();
  /// Returns the upright picture with its colours converted.
  Image read_in_srgb(int threads);

 private:
  Size stored_;
  Orientation orientation_;
  ColourConversion conversion_;
  Image whole_;
  Decode decode_;
  const CancelFlag* is_cancelled_ = &kNeverCancelled;
};

}  // namespace percepta::media

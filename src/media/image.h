#pragma once

#include <array>
#include <cstdint>

#include "base/buffer.h"
#include "base/pixels.h"

namespace percepta::media {

using Colour = std::array<uint8_t, kRgb>;

/// What shows through transparency: two colours in alternate squares, which may be the same.
struct Background {
  static constexpr int kSquare = 8;

  Colour even{255, 255, 255};
  Colour odd = even;
  bool is_hidden = false;  ///< Alpha is dropped, so that every pixel keeps its own colour.

  bool operator==(const Background&) const = default;
};

inline constexpr Background kChequerboard{{204, 204, 204}, {153, 153, 153}};

/// The user's choices of how a file's pixels are shown to the model.
struct Rendering {
  Background background;
  bool applies_profiles = true;
  bool applies_orientation = true;
};

/// The pixels as a file stores them, which is what Pillow's convert("RGB") gives.
inline constexpr Rendering kAsStored{{.is_hidden = true}, false, false};

/// The most pixels that a picture, or a step in preparing it, may have.
inline constexpr int64_t kMaxPixels = int64_t{1} << 28;

/// Fails if `size` is empty or above kMaxPixels.
void check_picture_size(Size size);
/// The same under a lower limit that the user has set.
void check_picture_size(Size size, int64_t max_pixels);

/// Owned 8-bit RGB pixels, with no gap between lines.
class Image {
 public:
  Image() = default;
  explicit Image(Size size);
  Image(Size size, Colour colour);
  static Image copy_of(ImageView source);
  /// 8-bit RGBA, with `stride` bytes from one line to the next, laid over `background` with
  /// its first pixel at `corner`.
  static Image flattened(const uint8_t* rgba, Size size, int64_t stride,
                         const Background& background, Point corner = {});

  Size size() const { return size_; }
  ImageView view() const { return {pixels(), size_, int64_t{size_.width} * kRgb}; }
  uint8_t* at(int64_t x, int64_t y) { return pixels() + (y * size_.width + x) * kRgb; }

  /// Both ignore what falls outside the image.
  void fill(Rect area, Colour colour);
  void paste(ImageView source, Point corner);

 private:
  uint8_t* pixels() const { return reinterpret_cast<uint8_t*>(memory_.data()); }
  Rect clip(Rect area) const;

  Size size_;
  Buffer memory_;  ///< In small pages, the faults of a photo take half as long as decoding it.
};

}  // namespace percepta::media

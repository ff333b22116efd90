#include "media/image.h"

#include <algorithm>

#include "base/error.h"

namespace percepta::media {

void check_picture_size(Size size) {
  if (size.width < 1 || size.height < 1) {
    fail(Fault::kInput, "an image of {} x {} pixels is empty", size.width, size.height);
  }
  if (size.area() > kMaxPixels) {
    fail(Fault::kInput, "{} x {} pixels are over the limit of {} megapixels; scale it down first",
         size.width, size.height, kMaxPixels / 1'000'000);
  }
}

void check_picture_size(Size size, int64_t max_pixels) {
  if (size.area() > max_pixels && max_pixels < kMaxPixels) {
    fail(Fault::kInput,
         "{} x {} pixels are over the limit of {}; scale it down or raise the limit on pixels",
         size.width, size.height, max_pixels);
  }
  check_picture_size(size);
}

Image Image::copy_of(ImageView source) {
  Image copy(source.size);
  copy.paste(source, {});
  return copy;
}

Image Image::flattened(const uint8_t* rgba, Size size, int64_t stride, const Background& background,
                       Point corner) {
  Image image(size);
  uint8_t* out = image.at(0, 0);
  for (int y = 0; y < size.height; ++y) {
    const uint8_t* in = rgba + y * stride;
    for (int x = 0; x < size.width; ++x, in += kRgb + 1) {
      const int alpha = background.is_hidden ? 255 : in[kRgb];
      const int square =
          (corner.x + x) / Background::kSquare + (corner.y + y) / Background::kSquare;
      const Colour& below = square % 2 == 0 ? background.even : background.odd;
      for (int c = 0; c < kRgb; ++c)
        *out++ = static_cast<uint8_t>((in[c] * alpha + below[c] * (255 - alpha) + 127) / 255);
    }
  }
  return image;
}

Image::Image(Size size) : size_(size) {
  check_picture_size(size);
  memory_ = Buffer(size.area() * kRgb);
}

Image::Image(Size size, Colour colour) : Image(size) { fill({{}, size}, colour); }

Rect Image::clip(Rect area) const {
  const Point first{std::max(area.origin.x, 0), std::max(area.origin.y, 0)};
  const Size size{std::min(area.origin.x + area.size.width, size_.width) - first.x,
                  std::min(area.origin.y + area.size.height, size_.height) - first.y};
  return size.width > 0 && size.height > 0 ? Rect{first, size} : Rect{};
}

void Image::fill(Rect area, Colour colour) {
  const auto [first, size] = clip(area);
  for (int x = 0; x < size.width; ++x) std::ranges::copy(colour, at(first.x + x, first.y));
  for (int y = 1; y < size.height; ++y) {
    std::copy_n(at(first.x, first.y), size.width * kRgb, at(first.x, first.y + y));
  }
}

void Image::paste(ImageView source, Point corner) {
  const auto [first, size] = clip({corner, source.size});
  for (int y = first.y; y < first.y + size.height; ++y) {
    std::copy_n(source.at(first.x - corner.x, y - corner.y), size.width * kRgb, at(first.x, y));
  }
}

}  // namespace percepta::media

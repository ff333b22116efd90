#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <variant>

#include "base/geometry.h"

namespace percepta {

inline constexpr int kRgb = 3;

/// Borrowed 8-bit RGB pixels.
struct ImageView {
  const uint8_t* data = nullptr;
  Size size;
  int64_t stride = 0;  ///< Bytes from one line to the next.

  const uint8_t* at(int64_t x, int64_t y) const { return data + y * stride + x * kRgb; }
  ImageView crop(Rect window) const {
    return {at(window.origin.x, window.origin.y), window.size, stride};
  }
};

/// Borrowed values that a tower takes as they are. Strides count floats.
struct FloatView {
  const float* data = nullptr;
  int64_t channels = 0;
  Size size;
  int64_t line_stride = 0;
  int64_t pixel_stride = 0;
  int64_t channel_stride = 0;

  float at(int64_t x, int64_t y, int64_t channel) const {
    return data[y * line_stride + x * pixel_stride + channel * channel_stride];
  }
};

using TokenIds = std::span<const int32_t>;

/// What a tower is given for one piece of an input, or for one frame of a piece.
using PieceData = std::variant<ImageView, FloatView, TokenIds>;

/// How an 8-bit value becomes a tower's input.
struct Normalization {
  std::array<float, kRgb> mean{0, 0, 0};
  std::array<float, kRgb> deviation{1, 1, 1};
  double scale = 1.0 / 255;

  float operator()(float value, int channel) const {
    return (static_cast<float>(value * scale) - mean[channel]) / deviation[channel];
  }
};

}  // namespace percepta

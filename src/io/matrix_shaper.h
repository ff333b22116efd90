// Applies a profile that is three curves and a matrix, as nearly all of cameras' and screens' are.
// Little CMS's own loop takes as long as decoding and resizing a large photo together.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>

#include "base/pixels.h"

namespace percepta::io {

/// Tables that take a pixel to linear light, and from there to the target's levels.
class MatrixShaper {
 public:
  static constexpr int kLevels = 256;
  /// The steps of linear light from black to white.
  static constexpr int kSteps = 1 << 14;

  /// For each channel and level, the light that it adds to each of the target's channels.
  using Contributions = std::array<std::array<std::array<float, kRgb>, kLevels>, kRgb>;

  /// `levels` has the target's level for each step of light. Returns null if a colour could lie
  /// further outside the target's gamut than the tables reach.
  static std::shared_ptr<const MatrixShaper> make(const Contributions& contributions,
                                                  std::span<const uint8_t, kSteps + 1> levels);

  /// Converts RGB pixels, in place if need be.
  void convert(const uint8_t* in, uint8_t* out, int count) const;

 private:
  /// Reads all the pixels before it writes one, so that no read waits for a write.
  template <int kCount>
  void convert_group(const uint8_t* in, uint8_t* out) const;

  /// A word holds the light of all three channels, so that two additions multiply by the matrix.
  std::array<std::array<uint64_t, kLevels>, kRgb> light_{};
  /// Light below black and above white has entries too, which spares clamping it.
  std::array<uint8_t, 1 << 16> levels_{};
};

}  // namespace percepta::io

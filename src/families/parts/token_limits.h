// Ways of keeping to the user's limits on tokens.
#pragma once

#include <algorithm>

#include "families/family.h"

namespace percepta::families {

/// Of a number of tokens, tiles or pixels.
struct Bounds {
  int64_t least = 1;
  int64_t most = 1;

  /// With the user's limits in their place, each counting `unit`. A limit that is given also moves
  /// the other bound out of its way.
  Bounds under(const TokenLimits& limits, int64_t unit = 1) const {
    Bounds bounds = *this;
    if (limits.least) bounds = {*limits.least * unit, std::max(most, *limits.least * unit)};
    if (limits.most) bounds = {std::min(bounds.least, *limits.most * unit), *limits.most * unit};
    return bounds;
  }
};

/// Bounds on a picture's squares of `side`. A processor counts those, and a GGUF their pixels.
inline Bounds read_squares(const Source& source, int side, const char* least_key,
                           const char* most_key, Bounds usual) {
  const auto read = [&](const char* in_pixels, const char* key, int64_t fallback) -> int64_t {
    if (!source.tower.has(in_pixels))
      return source.processor().count(key, static_cast<int>(fallback));
    return source.tower.integer(in_pixels, side * side, INT32_MAX) / (side * side);
  };
  return {read("image_min_pixels", least_key, usual.least),
          read("image_max_pixels", most_key, usual.most)};
}

inline void export_squares(Export& gguf, Bounds squares, int side) {
  gguf.set("image_min_pixels", static_cast<int>(squares.least * side * side));
  gguf.set("image_max_pixels", static_cast<int>(squares.most * side * side));
}

/// Keeps to an upper limit on tokens by making fewer tiles.
struct TileBudget {
  int most_tiles = 0;  ///< The model's own limit.
  int64_t rows_per_tile = 1;
  int64_t other_rows = 1;  ///< Such as an overview's.

  LimitSupport support() const { return {.most = true, .fewest_rows = other_rows}; }
  int tiles_under(const TokenLimits& limits) const {
    if (!limits.most) return most_tiles;
    return static_cast<int>(
        std::min<int64_t>((*limits.most - other_rows) / rows_per_tile, most_tiles));
  }
};

}  // namespace percepta::families

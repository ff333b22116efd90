#pragma once

#include <compare>
#include <cstdint>

namespace percepta {

/// Of a picture in pixels, or of a grid in cells.
struct Size {
  int width = 0;
  int height = 0;

  static constexpr Size square(int side) { return {side, side}; }
  constexpr int64_t area() const { return int64_t{width} * height; }
  constexpr Size operator*(int factor) const { return {width * factor, height * factor}; }
  constexpr Size operator/(int divisor) const { return {width / divisor, height / divisor}; }
  auto operator<=>(const Size&) const = default;
};

struct Point {
  int x = 0;
  int y = 0;

  bool operator==(const Point&) const = default;
};

struct Rect {
  Point origin;
  Size size;

  bool operator==(const Rect&) const = default;
};

}  // namespace percepta

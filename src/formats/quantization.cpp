// Chooses the scales and levels of blocks. Rounding to the grid that spans a group's values is
// seldom best, so several grids near it are tried, each refitted by least squares.
#include <algorithm>
#include <limits>
#include <numeric>

#include "formats/blocks.h"

namespace percepta::formats {
namespace {

struct Levels {
  int lowest;
  int highest;
};

/// As a float, so that loops over it vectorise. NaN gives the lowest.
float rounded(float value, Levels levels) {
  constexpr float kDropsFraction = 0x1.8p23F;
  const auto lowest = static_cast<float>(levels.lowest);
  const auto highest = static_cast<float>(levels.highest);
  const float raised = value > lowest ? value : lowest;
  return (raised < highest ? raised : highest) + kDropsFraction - kDropsFraction;
}

int level_of(float value, Line line, Levels levels) {
  return line.scale == 0 ? 0
                         : static_cast<int>(rounded((value - line.offset) / line.scale, levels));
}

struct Sums {
  double levels;
  double squares;   ///< Of the levels.
  double products;  ///< Of levels and values.
};

template <int kCount>
Sums sums_on(const float* values, float origin, float inverse, Levels levels) {
  std::array<std::array<float, 4>, 3> sums{};
  for (int first = 0; first < kCount; first += 4) {
    for (int lane = 0; lane < 4; ++lane) {
      const float level = rounded((values[first + lane] - origin) * inverse, levels);
      sums[0][lane] += level;
      sums[1][lane] += level * level;
      sums[2][lane] += level * values[first + lane];
    }
  }
  const auto total = [&](int i) { return std::accumulate(sums[i].begin(), sums[i].end(), 0.0); };
  return {total(0), total(1), total(2)};
}

/// In levels, by how much the values' span overshoots the grid's.
constexpr std::array kStretches{0.0F, -0.9F, -0.6F, -0.3F, 0.3F, 0.6F, 0.9F};

/// The value of the largest magnitude goes to the lowest level, which is the furthest from zero.
template <int kCount>
float fit_scale(const float* values, Levels levels) {
  const float extreme = *std::ranges::max_element(values, values + kCount, {},
                                                  [](float value) { return std::abs(value); });
  float scale = 0;
  double explained = 0;
  for (const float stretch : kStretches) {
    const Sums sums = sums_on<kCount>(values, 0, (levels.lowest - stretch) / extreme, levels);
    if (sums.products * sums.products <= explained * sums.squares) continue;
    explained = sums.products * sums.products / sums.squares;
    scale = static_cast<float>(sums.products / sums.squares);
  }
  return scale;
}

template <int kCount>
Line fit_line(const float* values, int highest, float largest_offset) {
  const float least = std::min(*std::min_element(values, values + kCount), largest_offset);
  const float span = *std::max_element(values, values + kCount) - least;
  const double total = std::accumulate(values, values + kCount, 0.0);
  Line best{span / highest, least};
  double least_error = std::numeric_limits<double>::infinity();
  for (const float stretch : kStretches) {
    const Sums sums = sums_on<kCount>(values, least, (highest + stretch) / span, {0, highest});
    const double spread = kCount * sums.squares - sums.levels * sums.levels;
    if (spread <= 0) continue;
    const double offset = std::min<double>(
        (sums.squares * total - sums.levels * sums.products) / spread, largest_offset);
    const double scale = (sums.products - offset * sums.levels) / sums.squares;
    // The squared error, less the values' squares.
    const double error = offset * (kCount * offset - 2 * total) - scale * scale * sums.squares;
    if (error >= least_error) continue;
    least_error = error;
    best = {static_cast<float>(scale), static_cast<float>(offset)};
  }
  return best;
}

// In what follows, `put(i, level)` stores a value's level, counted from the lowest.

template <class Put>
F16 quantize_around_zero(const float* values, Levels levels, const Put& put) {
  const F16 scale = to_f16(fit_scale<32>(values, levels));
  for (int i = 0; i < 32; ++i)
    put(i, level_of(values[i], {to_float(scale)}, levels) - levels.lowest);
  return scale;
}

template <class Block, class Put>
void quantize_with_offset(const float* values, int highest, Block& block, const Put& put) {
  const Line line = fit_line<32>(values, highest, std::numeric_limits<float>::infinity());
  block.scale = to_f16(line.scale);
  block.offset = to_f16(line.offset);
  for (int i = 0; i < 32; ++i)
    put(i, level_of(values[i], {to_float(block.scale), to_float(block.offset)}, {0, highest}));
}

/// Sixteen groups of 16, whose scales are levels in turn. Returns the scale of those.
template <class PutGroup, class Put>
F16 quantize_groups_around_zero(const float* values, Levels levels, Levels of_groups,
                                const PutGroup& put_group, const Put& put) {
  std::array<float, 16> scales{};
  for (int group = 0; group < 16; ++group)
    scales[group] = fit_scale<16>(values + 16 * group, levels);
  const F16 scale = to_f16(fit_scale<16>(scales.data(), of_groups));
  for (int group = 0; group < 16; ++group) {
    const int level = level_of(scales[group], {to_float(scale)}, of_groups);
    put_group(group, level - of_groups.lowest);
    for (int i = 16 * group; i < 16 * (group + 1); ++i)
      put(i, level_of(values[i], {times(scale, level)}, levels) - levels.lowest);
  }
  return scale;
}

/// Groups whose scales and negated offsets are levels up to `of_groups`.
template <int kGroup, class Header, class PutGroup, class Put>
void quantize_groups_with_offsets(const float* values, int highest, int of_groups, Header& header,
                                  const PutGroup& put_group, const Put& put) {
  std::array<Line, 256 / kGroup> lines;
  for (size_t group = 0; group < lines.size(); ++group)
    lines[group] = fit_line<kGroup>(values + kGroup * group, highest, 0);
  header.scale = to_f16(std::ranges::max(lines, {}, &Line::scale).scale / of_groups);
  header.minimum = to_f16(-std::ranges::min(lines, {}, &Line::offset).offset / of_groups);
  for (int group = 0; group < std::ssize(lines); ++group) {
    const int scale = level_of(lines[group].scale, {to_float(header.scale)}, {0, of_groups});
    const int minimum = level_of(-lines[group].offset, {to_float(header.minimum)}, {0, of_groups});
    put_group(group, scale, minimum);
    const Line stored{times(header.scale, scale), -times(header.minimum, minimum)};
    for (int i = kGroup * group; i < kGroup * (group + 1); ++i)
      put(i, level_of(values[i], stored, {0, highest}));
  }
}

template <class Put>
void quantize_six_bit_groups(const float* values, int highest, SixBitGroups& groups,
                             const Put& put) {
  const auto put_group = [&](int group, int scale, int minimum) {
    groups.pack(0, group, scale);
    groups.pack(1, group, minimum);
  };
  quantize_groups_with_offsets<32>(values, highest, 63, groups, put_group, put);
}

template <class Block>
auto five_bits_of(Block& block) {
  return [&block](int i, int level) {
    set_field<4, 16>(block.low, i, level);
    set_field<1, 1>(block.high, i, level >> 4);
  };
}

}  // namespace

void quantize(const float* values, Q8_0& block) {
  // llama.cpp's kernels negate levels, which -128 would not survive.
  block.scale = quantize_around_zero(values, {-127, 127}, [&](int i, int level) {
    block.levels[i] = static_cast<int8_t>(level - 127);
  });
}

void quantize(const float* values, Q4_0& block) {
  block.scale = quantize_around_zero(
      values, {-8, 7}, [&](int i, int level) { set_field<4, 16>(block.levels, i, level); });
}

void quantize(const float* values, Q4_1& block) {
  quantize_with_offset(values, 15, block,
                       [&](int i, int level) { set_field<4, 16>(block.levels, i, level); });
}

void quantize(const float* values, Q5_0& block) {
  block.scale = quantize_around_zero(values, {-16, 15}, five_bits_of(block));
}

void quantize(const float* values, Q5_1& block) {
  quantize_with_offset(values, 31, block, five_bits_of(block));
}

void quantize(const float* values, Q2_K& block) {
  quantize_groups_with_offsets<16>(
      values, 3, 15, block,
      [&](int group, int scale, int minimum) { block.groups[group] = scale | (minimum << 4); },
      [&](int i, int level) { set_field<2, 32>(block.levels, i, level); });
}

void quantize(const float* values, Q3_K& block) {
  block.scale = quantize_groups_around_zero(
      values, {-4, 3}, {-32, 31},
      [&](int group, int level) {
        set_field<4, 8>(block.group_low, group, level);
        set_field<2, 4>(block.group_high, group, level >> 4);
      },
      [&](int i, int level) {
        set_field<2, 32>(block.low, i, level);
        set_field<1, 32>(block.high, i, level >> 2);
      });
}

void quantize(const float* values, Q4_K& block) {
  quantize_six_bit_groups(values, 15, block.groups,
                          [&](int i, int level) { set_field<4, 32>(block.levels, i, level); });
}

void quantize(const float* values, Q5_K& block) {
  quantize_six_bit_groups(values, 31, block.groups, [&](int i, int level) {
    set_field<4, 32>(block.low, i, level);
    set_field<1, 32>(block.high, i, level >> 4);
  });
}

void quantize(const float* values, Q6_K& block) {
  block.scale = quantize_groups_around_zero(
      values, {-32, 31}, {-128, 127},
      [&](int group, int level) { block.groups[group] = static_cast<int8_t>(level - 128); },
      [&](int i, int level) {
        set_field<4, 64>(block.low, i, level);
        set_field<2, 32>(block.high, i, level >> 4);
      });
}

}  // namespace percepta::formats

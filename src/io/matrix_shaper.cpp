#include "io/matrix_shaper.h"

#include <algorithm>
#include <cmath>

namespace percepta::io {
namespace {

/// A channel's field in a word has 16 bits of steps, and a fraction.
constexpr int kFractionBits = 5;
constexpr int kFieldBits = 16 + kFractionBits;
/// Black lies this many steps into a field. ProPhoto's colours reach from -1.1 to 2.1 times white.
constexpr int kBlackStep = 3 * MatrixShaper::kSteps / 2;

bool fits_the_fields(const MatrixShaper::Contributions& contributions) {
  for (int target = 0; target < kRgb; ++target) {
    float least = 0;
    float most = 0;
    for (const auto& channel : contributions) {
      const auto light_of = [&](const auto& light) { return light[target]; };
      if (!std::ranges::all_of(channel, [](float x) { return std::isfinite(x); }, light_of))
        return false;
      const auto [darkest, brightest] = std::ranges::minmax(channel, {}, light_of);
      least += darkest[target];
      most += brightest[target];
    }
    if (least < -1.4F || most > 2.4F) return false;
  }
  return true;
}

}  // namespace

std::shared_ptr<const MatrixShaper> MatrixShaper::make(
    const Contributions& contributions, std::span<const uint8_t, kSteps + 1> levels) {
  if (!fits_the_fields(contributions)) return nullptr;
  auto shaper = std::make_shared<MatrixShaper>();
  for (int channel = 0; channel < kRgb; ++channel) {
    const double offset = channel == 0 ? kBlackStep + 0.5 : 0;
    for (int level = 0; level < kLevels; ++level) {
      // A negative field borrows from its neighbour, which the sum of the three words repays.
      for (int target = 0; target < kRgb; ++target) {
        const double steps = double{contributions[channel][level][target]} * kSteps + offset;
        shaper->light_[channel][level] +=
            static_cast<uint64_t>(std::llround(std::ldexp(steps, kFractionBits)))
            << (target * kFieldBits);
      }
    }
  }
  for (int step = 0; step < std::ssize(shaper->levels_); ++step)
    shaper->levels_[step] = levels[std::clamp(step - kBlackStep, 0, kSteps)];
  return shaper;
}

template <int kCount>
void MatrixShaper::convert_group(const uint8_t* in, uint8_t* out) const {
  std::array<uint64_t, kCount> pixels{};
  for (uint64_t& light : pixels) {
    light = light_[0][in[0]] + light_[1][in[1]] + light_[2][in[2]];
    in += kRgb;
  }
  for (const uint64_t light : pixels) {
    for (int target = 0; target < kRgb; ++target)
      *out++ = levels_[static_cast<uint16_t>(light >> (target * kFieldBits + kFractionBits))];
  }
}

void MatrixShaper::convert(const uint8_t* in, uint8_t* out, int count) const {
  constexpr int kGroup = 4;
  int64_t done = 0;
  for (; done + kGroup <= count; done += kGroup)
    convert_group<kGroup>(in + done * kRgb, out + done * kRgb);
  for (; done < count; ++done) convert_group<1>(in + done * kRgb, out + done * kRgb);
}

}  // namespace percepta::io

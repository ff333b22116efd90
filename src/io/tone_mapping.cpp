#include "io/tone_mapping.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <memory>
#include <vector>

namespace percepta::io {
namespace {

constexpr double kWhiteNits = 203;
constexpr double kUsualPeakNits = 1000;
constexpr double kMostNits = 10000;

// ITU-R BT.2100 defines PQ's transfer function with the five constants below.
constexpr double kM1 = 2610.0 / 16384;
constexpr double kM2 = 2523.0 / 32;
constexpr double kC1 = 107.0 / 128;
constexpr double kC2 = 2413.0 / 128;
constexpr double kC3 = 2392.0 / 128;

double nits_of_pq(double signal) {
  const double root = std::pow(signal, 1 / kM2);
  return kMostNits * std::pow(std::max(root - kC1, 0.0) / (kC2 - kC3 * root), 1 / kM1);
}

double pq_of_nits(double nits) {
  const double power = std::pow(nits / kMostNits, kM1);
  return std::pow((kC1 + kC2 * power) / (1 + kC3 * power), kM2);
}

/// The scene's light, from 0 to 1.
double light_of_hlg(double signal) {
  constexpr double kA = 0.17883277;
  constexpr double kB = 0.28466892;
  constexpr double kC = 0.55991073;
  return signal <= 0.5 ? signal * signal / 3 : (std::exp((signal - kC) / kA) + kB) / 12;
}

/// BT.2390's curve keeps the shadows and midtones, and bends the highlights down from a knee.
double compressed(double nits, double peak_nits) {
  if (peak_nits <= kWhiteNits) return std::min(nits, kWhiteNits);
  const double peak = pq_of_nits(peak_nits);
  const double white = pq_of_nits(kWhiteNits) / peak;
  const double knee = 1.5 * white - 0.5;
  const double t = (std::min(pq_of_nits(nits) / peak, 1.0) - knee) / (1 - knee);
  if (t <= 0) return nits;
  const double spline = (2 * t * t * t - 3 * t * t + 1) * knee +
                        (t * t * t - 2 * t * t + t) * (1 - knee) + (3 - 2 * t) * t * t * white;
  return nits_of_pq(spline * peak);
}

/// A function on [0, 1]. It is sampled by the root of its argument, which serves the shadows.
class Table {
 public:
  template <class Function>
  explicit Table(const Function& function) : values_(kLast + 1) {
    for (int i = 0; i <= kLast; ++i)
      values_[i] = static_cast<float>(function(std::pow(static_cast<double>(i) / kLast, 2)));
  }

  float operator()(float x) const {
    return values_[static_cast<size_t>(std::sqrt(std::clamp(x, 0.0F, 1.0F)) * kLast + kHalf)];
  }

 private:
  static constexpr int kLast = 4095;
  static constexpr float kHalf = 0.5F;
  std::vector<float> values_;
};

/// Converts lines of HDR pixels to SDR through tables, in which light is a fraction of kMostNits.
class ToneMapper {
 public:
  ToneMapper(Cicp coding, double peak_nits, SdrCurve curve)
      : is_hlg_(coding.transfer == Cicp::kHlg),
        matrix_(matrix_of_primaries(coding.primaries)),
        light_(1 << kSignalBits),
        // A screen of 1,000 nits shows HLG with a system gamma of 1.2.
        hlg_gain_([](double luma) { return std::pow(luma, 0.2) * kUsualPeakNits / kMostNits; }),
        gain_([&](double light) {
          const double nits = std::max(light * kMostNits, 1e-3);
          const double peak =
              peak_nits > 0 && !is_hlg_ ? std::min(peak_nits, kMostNits) : kUsualPeakNits;
          return compressed(nits, peak) / nits * kMostNits / kWhiteNits;
        }),
        level_([&](double light) {
          const double root = std::pow(light, 1 / 2.4);
          const double srgb = light <= 0.0031308 ? 12.92 * light : 1.055 * root - 0.055;
          return std::round(255 * (curve == SdrCurve::kSrgb ? srgb : root));
        }) {
    for (size_t i = 0; i < light_.size(); ++i) {
      const double signal = static_cast<double>(i) / static_cast<double>(light_.size() - 1);
      light_[i] =
          static_cast<float>(is_hlg_ ? light_of_hlg(signal) : nits_of_pq(signal) / kMostNits);
    }
  }

  void operator()(const uint8_t* in, uint8_t* out, int count, int channels) const {
    for (int pixel = 0; pixel < count;
         ++pixel, in += sizeof(uint16_t) * channels, out += channels) {
      std::array<uint16_t, kRgb> signal{};
      std::memcpy(signal.data(), in, sizeof signal);
      const float red = light_[signal[0] >> (16 - kSignalBits)];
      const float green = light_[signal[1] >> (16 - kSignalBits)];
      const float blue = light_[signal[2] >> (16 - kSignalBits)];
      const float shown = is_hlg_ ? hlg_gain_(0.2627F * red + 0.6780F * green + 0.0593F * blue) : 1;
      std::array<float, kRgb> light{};
      for (int c = 0; c < kRgb; ++c)
        light[c] = shown * (red * matrix_[0][c] + green * matrix_[1][c] + blue * matrix_[2][c]);
      // One gain for all three channels keeps the hue.
      const float gain = gain_(std::max({light[0], light[1], light[2]}));
      for (int c = 0; c < kRgb; ++c) out[c] = static_cast<uint8_t>(level_(light[c] * gain));
      if (channels > kRgb) out[kRgb] = in[sizeof signal + 1];  // This is the alpha's high byte.
    }
  }

 private:
  static constexpr int kSignalBits = 12;

  bool is_hlg_;
  PrimaryMatrix matrix_;
  std::vector<float> light_;  ///< By the signal's upper bits.
  Table hlg_gain_;
  Table gain_;
  Table level_;
};

}  // namespace

media::ColourConversion tone_mapping(Cicp coding, double peak_nits, SdrCurve curve, int channels) {
  return [mapper = std::make_shared<const ToneMapper>(coding, peak_nits, curve), channels](
             const uint8_t* in, uint8_t* out, int count) { (*mapper)(in, out, count, channels); };
}

}  // namespace percepta::io

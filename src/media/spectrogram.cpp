#include "media/spectrogram.h"

#include <algorithm>
#include <cmath>
#include <complex>
#include <kissfft.hh>
#include <numbers>
#include <numeric>

#include "base/numbers.h"
#include "base/parallel.h"

namespace percepta::media {
namespace {

constexpr int kWindow = 400;

/// A triangle over neighbouring frequencies of the transform.
struct MelFilter {
  int first = 0;
  std::vector<double> weights;
};

using MelBank = std::vector<MelFilter>;

/// Triangles between `edge(i)` and `edge(i + 2)`, in hertz, of height 1 or else of equal areas.
template <class Edge>
MelBank triangles(int bins, int transform_size, const Edge& edge, bool has_equal_areas) {
  MelBank bank(bins);
  for (int bin = 0; bin < bins; ++bin) {
    const double low = edge(bin);
    const double middle = edge(bin + 1);
    const double high = edge(bin + 2);
    for (int k = 0; k <= transform_size / 2; ++k) {
      const double hertz = static_cast<double>(k) * kMelSampleRate / transform_size;
      const double height =
          std::min((hertz - low) / (middle - low), (high - hertz) / (high - middle));
      if (height <= 0) continue;
      if (bank[bin].weights.empty()) bank[bin].first = k;
      bank[bin].weights.push_back(has_equal_areas ? height * 2 / (high - low) : height);
    }
  }
  return bank;
}

MelBank slaney_bank(int bins, int transform_size) {
  const double log_step = std::log(6.4) / 27;
  const double highest = 15 + std::log(kMelSampleRate / 2000.0) / log_step;
  const auto edge = [&](int index) {
    const double mel = highest * index / (bins + 1);
    return mel < 15 ? mel * 200 / 3 : 1000 * std::exp((mel - 15) * log_step);
  };
  return triangles(bins, transform_size, edge, true);
}

MelBank htk_bank(int bins, int transform_size, double lowest_hertz = 0,
                 double highest_hertz = kMelSampleRate / 2.0) {
  const double lowest = std::log1p(lowest_hertz / 700);
  const double highest = std::log1p(highest_hertz / 700);
  const auto edge = [&](int index) {
    return 700 * std::expm1(lowest + (highest - lowest) * index / (bins + 1));
  };
  return triangles(bins, transform_size, edge, false);
}

/// `length` values in the middle of `size`.
std::vector<double> hann(int size, int length, int period) {
  std::vector<double> window(size);
  for (int i = 0; i < length; ++i)
    window[(size - length) / 2 + i] = 0.5 - 0.5 * std::cos(2 * std::numbers::pi * i / period);
  return window;
}

struct Analysis {
  std::vector<double> window;  ///< As long as the transform.
  MelBank bank;
  bool takes_magnitudes = false;  ///< In place of power.
};

/// `level` of the mel power in frames that are centred on each hop. The transform is in doubles,
/// since a logarithm magnifies its rounding in quiet bins.
template <class Sample, class Level>
Spectrogram analyse(const Sample& sample_at, int64_t frames, const Analysis& analysis,
                    const Level& level, int threads) {
  constexpr int64_t kFramesPerTask = 250;
  const std::vector<double>& window = analysis.window;
  const int size = static_cast<int>(window.size());
  const int half = size / 2;
  const int bins = static_cast<int>(analysis.bank.size());
  Spectrogram result{bins, std::vector<float>(frames * bins, level(0))};
  parallel_for(threads, ceil_div(frames, kFramesPerTask), [&](int64_t task, int /*worker*/) {
    const kissfft<double> transform(half, false);
    std::vector<double> windowed(size);
    std::vector<std::complex<double>> spectrum(half);
    std::vector<double> power(half + 1);
    for (int64_t frame = task * kFramesPerTask;
         frame < std::min(frames, (task + 1) * kFramesPerTask); ++frame) {
      for (int i = 0; i < size; ++i) windowed[i] = window[i] * sample_at(frame * kHop - half + i);
      if (std::ranges::count(windowed, 0.0) == size) continue;
      transform.transform_real(windowed.data(), spectrum.data());
      for (int k = 1; k < half; ++k)
        power[k] =
            spectrum[k].real() * spectrum[k].real() + spectrum[k].imag() * spectrum[k].imag();
      // The two real ends share the first element.
      power[0] = spectrum[0].real() * spectrum[0].real();
      power[half] = spectrum[0].imag() * spectrum[0].imag();
      if (analysis.takes_magnitudes) {
        for (double& value : power) value = std::sqrt(value);
      }
      float* out = &result.values[frame * bins];
      for (const auto& [first, weights] : analysis.bank) {
        *out++ =
            level(std::inner_product(weights.begin(), weights.end(), power.begin() + first, 0.0));
      }
    }
  });
  return result;
}

Spectrogram emphasised_levels(std::span<const float> samples, const Analysis& analysis,
                              int threads) {
  const auto emphasised = [&](int64_t i) {
    if (i < 0 || i >= std::ssize(samples)) return 0.0;
    return i == 0 ? samples[0] : samples[i] - 0.97 * samples[i - 1];
  };
  const auto level = [](double power) { return static_cast<float>(std::log(power + 0x1p-24)); };
  return analyse(emphasised, std::ssize(samples) / kHop, analysis, level, threads);
}

float common_logarithm(double power) {
  return static_cast<float>(std::log10(std::max(power, 1e-10)));
}

/// Keeps 80 dB below `highest`, and brings that to about −1 to 1.
Spectrogram with_whispers_range(Spectrogram levels, float highest) {
  for (float& value : levels.values) value = (std::max(value, highest - 8) + 4) / 4;
  return levels;
}

Spectrogram with_whispers_range(Spectrogram levels) {
  const float highest = std::ranges::max(levels.values);
  return with_whispers_range(std::move(levels), highest);
}

/// The samples filled up with silence to `length`, and mirrored beyond both ends.
auto mirrored(std::span<const float> samples, int64_t length) {
  return [=](int64_t i) {
    const int64_t inside = i < length ? std::abs(i) : 2 * (length - 1) - i;
    return inside < std::ssize(samples) ? samples[inside] : 0.0F;
  };
}

/// The samples from `first` on, with silence around them.
auto in_silence(std::span<const float> samples, int64_t first = 0) {
  return [=](int64_t i) {
    return i >= first && i - first < std::ssize(samples) ? samples[i - first] : 0.0F;
  };
}

Analysis whispers_analysis(int bins) {
  return {hann(kWindow, kWindow, kWindow), slaney_bank(bins, kWindow)};
}

}  // namespace

Spectrogram whisper_log_mel(std::span<const float> samples, int64_t length, int bins, int threads) {
  return with_whispers_range(analyse(mirrored(samples, length), length / kHop,
                                     whispers_analysis(bins), common_logarithm, threads));
}

Spectrogram streaming_log_mel(std::span<const float> samples, int64_t lead, int64_t length,
                              int bins, float highest, int threads) {
  return with_whispers_range(analyse(in_silence(samples, lead), length / kHop,
                                     whispers_analysis(bins), common_logarithm, threads),
                             highest);
}

Spectrogram granite_log_mel(std::span<const float> samples, int bins, int threads) {
  const int64_t length = std::ssize(samples);
  return with_whispers_range(analyse(mirrored(samples, length), length / kHop + 1,
                                     {hann(512, kWindow, kWindow), htk_bank(bins, 512)},
                                     common_logarithm, threads));
}

Spectrogram gemma3n_log_mel(std::span<const float> samples, int bins, int threads) {
  constexpr int kLength = 512;
  // A frame's first sample is emphasised otherwise, but the window is 0 there.
  const auto emphasised = [at = in_silence(samples, -kLength / 2)](int64_t i) {
    return at(i) - 0.97F * at(i - 1);
  };
  const auto level = [](double magnitude) {
    return static_cast<float>(std::log(std::max(magnitude, 1e-5)));
  };
  return analyse(
      emphasised, gemma3n_frames(std::ssize(samples)),
      {hann(2 * kLength, kLength, kLength), htk_bank(bins, 2 * kLength, 125, 7600), true}, level,
      threads);
}

Spectrogram gemma4_log_mel(std::span<const float> samples, int bins, int threads) {
  const auto level = [](double magnitude) {
    return static_cast<float>(std::log(magnitude + 1e-3));
  };
  return analyse(in_silence(samples), gemma4_frames(std::ssize(samples)),
                 {hann(512, 2 * kHop, 2 * kHop), htk_bank(bins, 512), true}, level, threads);
}

Spectrogram nemo_log_mel(std::span<const float> samples, int bins, int threads) {
  Spectrogram result = standardised(emphasised_levels(
      samples, {hann(512, kWindow, kWindow - 1), slaney_bank(bins, 512)}, threads));
  result.values.resize(result.values.size() + bins);  // The reference keeps a last frame of zeros.
  return result;
}

Spectrogram nemo_levels(std::span<const float> samples, std::span<const float> filters,
                        std::span<const float> window, int threads) {
  Analysis analysis{std::vector<double>(512)};
  std::ranges::copy(window, analysis.window.begin() + (512 - kWindow) / 2);
  for (; !filters.empty(); filters = filters.subspan(kNemoFrequencies))
    analysis.bank.push_back({0, {filters.begin(), filters.begin() + kNemoFrequencies}});
  return emphasised_levels(samples, analysis, threads);
}

Spectrogram standardised(Spectrogram levels) {
  const int64_t frames = levels.frames();
  const int bins = levels.bins;
  const auto each_value = [&](const auto& visit) {
    for (int64_t frame = 0; frame < frames; ++frame) {
      for (int bin = 0; bin < bins; ++bin) visit(levels.values[frame * bins + bin], bin);
    }
  };
  std::vector<double> means(bins);
  std::vector<double> deviations(bins);
  each_value([&](float value, int bin) { means[bin] += value; });
  for (double& mean : means) mean /= static_cast<double>(frames);
  each_value([&](float value, int bin) {
    deviations[bin] += (value - means[bin]) * (value - means[bin]);
  });
  for (double& deviation : deviations)
    deviation = std::sqrt(deviation / static_cast<double>(frames - 1)) + 1e-5;
  each_value([&](float& value, int bin) {
    value = static_cast<float>((value - means[bin]) / deviations[bin]);
  });
  return levels;
}

std::vector<float> nemo_filters(int bins) {
  std::vector<float> filters(bins * kNemoFrequencies);
  auto row = filters.begin();
  for (const auto& [first, weights] : slaney_bank(bins, 512)) {
    std::ranges::transform(weights, row + first,
                           [](double weight) { return static_cast<float>(weight); });
    row += kNemoFrequencies;
  }
  return filters;
}

std::vector<float> nemo_window() {
  const std::vector<double> window = hann(kWindow, kWindow, kWindow - 1);
  return {window.begin(), window.end()};
}

}  // namespace percepta::media

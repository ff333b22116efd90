#include "io/mixer.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/error.h"

namespace percepta::io {

using ffmpeg::checked;

void Mixer::expect(double seconds) { samples_.reserve(std::llround((seconds + 1) * rate_)); }

void Mixer::add(const Form& form, const uint8_t** planes, int count) {
  if (form != form_) start(form);
  convert(planes, count);
  if (form.channels > 1) measure_energy(planes, count);
}

/// The resampler's phase repeats after each period, so only the remainder need pass through it.
void Mixer::skip(int64_t count) {
  const int common = std::gcd(form_.rate, rate_);
  const int period = form_.rate / common;
  skipped_ += count / period * (rate_ / common);
  checked(swr_inject_silence(resampler_.get(), static_cast<int>(count % period)));
}

bool Mixer::channels_cancel() const {
  return energy_of_sum_ < std::reduce(energies_.begin(), energies_.end()) / 4;
}

int Mixer::loudest_channel() const {
  return static_cast<int>(std::ranges::max_element(energies_) - energies_.begin());
}

std::vector<float> Mixer::finish() {
  flush();
  return std::move(samples_);
}

void Mixer::start(const Form& form) {
  constexpr int kLowestRate = 1000;
  constexpr int kHighestRate = 768000;
  if (form.rate < kLowestRate || form.rate > kHighestRate || form.channels < 1 ||
      form.channels > kMostChannels) {
    fail(Fault::kInput,
         "{} channels at {} Hz are outside the limits of {} channels and {} to {} Hz",
         form.channels, form.rate, kMostChannels, kLowestRate, kHighestRate);
  }
  flush();
  form_ = form;
  AVChannelLayout mono{};
  av_channel_layout_default(&mono, 1);
  AVChannelLayout any{.order = AV_CHANNEL_ORDER_UNSPEC, .nb_channels = form.channels};
  SwrContext* context = nullptr;
  checked(swr_alloc_set_opts2(&context, &mono, AV_SAMPLE_FMT_FLT, rate_, &any, form.format,
                              form.rate, 0, nullptr));
  resampler_.reset(context);
  const int only = only_channel_.value_or(form.channels);
  std::vector<double> shares(form.channels, only < form.channels ? 0 : 1.0 / form.channels);
  if (only < form.channels) shares[only] = 1;
  checked(swr_set_matrix(context, shares.data(), form.channels));
  checked(swr_init(context));

  context = nullptr;
  checked(swr_alloc_set_opts2(&context, &any, AV_SAMPLE_FMT_FLT, form.rate, &any, form.format,
                              form.rate, 0, nullptr));
  to_floats_.reset(context);
  checked(swr_init(context));
}

void Mixer::flush() {
  if (resampler_) convert(nullptr, 0);
}

void Mixer::convert(const uint8_t** planes, int count) {
  const size_t before = samples_.size();
  const int room = checked(swr_get_out_samples(resampler_.get(), count));
  samples_.resize(before + room);
  auto* out = reinterpret_cast<uint8_t*>(samples_.data() + before);
  samples_.resize(before + checked(swr_convert(resampler_.get(), &out, room, planes, count)));
}

/// The first samples of each frame are enough to tell whether the channels cancel.
void Mixer::measure_energy(const uint8_t** planes, int count) {
  count = std::min(count, 64);
  interleaved_.resize(static_cast<size_t>(count) * form_.channels);
  auto* out = reinterpret_cast<uint8_t*>(interleaved_.data());
  count = checked(swr_convert(to_floats_.get(), &out, count, planes, count));
  for (int i = 0; i < count; ++i) {
    double sum = 0;
    for (int channel = 0; channel < form_.channels; ++channel) {
      const double value = interleaved_[i * form_.channels + channel];
      sum += value;
      energies_[channel] += value * value;
    }
    energy_of_sum_ += sum * sum;
  }
}

}  // namespace percepta::io

#include "families/parts/spectrogram_stem.h"

#include "base/numbers.h"

namespace percepta::families {

namespace {

/// Its kernel was trained on pictures whose columns are time. Here the lines are.
nn::Convolution bind_transposed(const nn::Binder& layer, int64_t channels) {
  auto convolution = nn::Convolution::dense(layer, channels, {3, 3}, 2, Bias::kRequired);
  Weight& weight = convolution.affine.weight;
  weight = nn::with_columns(weight, weight->columns, [=](int64_t column) {
    const int64_t cell = column / channels;
    return (cell % 3 * 3 + cell / 3) * channels + column % channels;
  });
  return convolution;
}

}  // namespace

SpectrogramStem::SpectrogramStem(const nn::Binder& tower, int bins, int64_t width) : bins_(bins) {
  int64_t channels = 1;
  for (const int number : {1, 2, 3}) {
    convolutions_.push_back(bind_transposed(
        tower / Name{fmt::format("conv2d.{}", number), fmt::format("conv2d{}", number)}, channels));
    channels = convolutions_.back().outputs();
  }
  flatten_ =
      nn::Linear(tower / "conv_out", width, channels * ceil_div(bins, kShrink), Bias::kIfPresent)
          .for_channels_last(channels);
}

Value SpectrogramStem::operator()(Value frames, const Grids& lengths) const {
  nn::Maps maps{reshape(frames, 1)};
  for (const Size length : lengths) maps.sizes.push_back({bins_, length.width});
  for (const nn::Convolution& convolution : convolutions_) {
    maps = convolution(maps);
    maps.values = activate(maps.values, Activation::kGelu);
  }
  return flatten_(reshape(maps.values, maps.sizes[0].width * maps.values.columns()));
}

void SpectrogramStem::export_to(Export& gguf) const {
  gguf.set("num_mel_bins", bins_);
  for (const int number : {1, 2, 3})
    gguf.reshape(fmt::format("a.conv2d.{}.bias", number), {-1, 1, 1});
}

}  // namespace percepta::families

#include "families/parts/waveform.h"

#include "base/numbers.h"

namespace percepta::families {

Stages read_stages(const Settings& settings, const std::string& strides_key,
                   std::vector<int> strides, std::vector<int> depths,
                   const std::vector<int>& leading) {
  constexpr int kMostStride = 64;
  constexpr int kMostDepth = 64;
  constexpr size_t kMostStages = 16;
  if (settings.has(strides_key)) strides = settings.integers(strides_key, 1, kMostStride);
  strides.insert(strides.begin(), leading.begin(), leading.end());
  if (settings.has("depths")) depths = settings.integers("depths", 0, kMostDepth);
  if (depths.size() != strides.size() || depths.empty() || depths.size() > kMostStages)
    settings.reject("depths", "it must have a number for each stage");
  Stages stages;
  int row_samples = 1;
  for (size_t i = 0; i < depths.size(); ++i) {
    row_samples *= strides[i];
    if (row_samples > CausalWindows::kSampleRate)
      settings.reject(strides_key, "it would make a row of more than a second");
    stages.push_back({strides[i], depths[i]});
  }
  return stages;
}

void export_stages(Export& gguf, const Stages& stages, int taps) {
  std::vector<int> strides;
  std::vector<int> depths;
  for (const auto [stride, depth] : stages) {
    strides.push_back(stride);
    depths.push_back(depth);
  }
  gguf.set("patch_sizes", strides);
  gguf.set("depths", depths);
  gguf.set("conv_kernel_size", taps);
  gguf.set("num_mel_bins", 1);
}

CausalWindows::CausalWindows(int row_samples, int64_t reach)
    : row_samples_(row_samples), lead_rows_(ceil_div(reach, int64_t{row_samples})) {}

AudioWindows CausalWindows::operator()(int64_t samples) const {
  constexpr int64_t kLeastSamples = int64_t{32} * kSampleRate;
  const int64_t step = std::max(kLeastSamples / row_samples_, 2 * lead_rows_) * row_samples_;
  AudioWindows windows;
  for (int64_t first = 0; first < samples; first += step) {
    const int64_t length = std::min(step, samples - first);
    const int64_t rows = ceil_div(length, int64_t{row_samples_});
    const auto with_lead = static_cast<int>(rows + (first > 0 ? lead_rows_ : 0));
    windows.push_back({.piece = {{with_lead, 1}, rows}, .samples = {first, length}});
  }
  return windows;
}

media::Prepared CausalWindows::cut(std::vector<float> samples, AudioWindows windows) const {
  for (auto& [piece, range] : windows)
    range.begin -= (piece.size.width - piece.valid) * row_samples_;
  return cut_into(windows, {row_samples_, std::move(samples)}, row_samples_);
}

nn::Maps CausalWindows::samples_of(Graph& graph, Pieces pieces) const {
  Grids lengths = nn::sizes_of(pieces);
  const Value rows = graph.patches({.pieces = lengths, .side = 1, .channels = row_samples_});
  for (Size& length : lengths) length.width *= row_samples_;
  return {reshape(rows, 1), lengths};
}

}  // namespace percepta::families

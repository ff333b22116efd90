#include "families/parts/whisper_encoder.h"

#include <algorithm>

#include "base/numbers.h"

namespace percepta::families::whisper {

nn::TransformerSettings read_settings(const Source& source) {
  // Later models' configs use CLIP's names.
  TowerKeys keys{.activation = "activation_function"};
  if (!source.tower.has("hidden_size"))
    keys = {"d_model", "encoder_attention_heads", "encoder_layers", keys.epsilon, keys.activation};
  if (source.is_checkpoint("whisper"))
    return read_transformer(source, {384, 6, 4, nn::kTorchEpsilon}, keys);
  return read_transformer(source, {1280, 20, 32, nn::kTorchEpsilon}, keys);
}

int read_bins(const Source& source, int seconds) {
  const int bins =
      source.tower.integer("num_mel_bins", 1, 512, source.is_checkpoint("whisper") ? 80 : 128);
  const Settings extractor = source.processor();
  require_integer(extractor, "feature_size", bins);
  require_integer(extractor, "sampling_rate", media::kMelSampleRate);
  require_integer(extractor, "hop_length", media::kHop);
  require_integer(extractor, "n_fft", 400);
  require_integer(extractor, "chunk_length", seconds);
  // transformers does not read this setting for Whisper's features, so it cannot change the rows.
  extractor.ignore("do_normalize");
  return bins;
}

nn::BlockNames block_names() {
  nn::BlockNames names = nn::clip_block_names();
  names.norm1 = "self_attn_layer_norm";
  names.norm2 = "final_layer_norm";
  names.up = "fc1";
  names.down = "fc2";
  return names;
}

AudioWindows full_windows(int64_t samples) {
  AudioWindows windows;
  for (int64_t first = 0; first < samples; first += kWindowSamples)
    windows.push_back({.piece = {{kFrames, 1}, kPositions}, .samples = {first, kWindowSamples}});
  return windows;
}

int positions_in(graph::Range samples) {
  return static_cast<int>(ceil_div(samples.size, int64_t{2} * media::kHop));
}

AudioWindows masked_windows(int64_t samples, int most_windows) {
  AudioWindows windows;
  for (int64_t first = 0; first < samples && std::ssize(windows) < most_windows;
       first += kWindowSamples) {
    const graph::Range range{first, std::min(kWindowSamples, samples - first)};
    const int positions = positions_in(range);
    if (positions >= 2)
      windows.push_back({.piece = {{frames_for(positions), 1}, positions}, .samples = range});
  }
  return windows;
}

Stem::Stem(const nn::Binder& module, int bins, int64_t width, nn::Padding padding) : bins_(bins) {
  const auto convolution = [&](const Name& name, int64_t channels, int stride) {
    return nn::Convolution{nn::Linear::of_kernel(module / name, width, channels, {3, 1}).affine,
                           {3, 1},
                           stride,
                           padding};
  };
  first_ = convolution({"conv1d.1", "conv1"}, bins, 1);
  second_ = convolution({"conv1d.2", "conv2"}, width, 2);
}

nn::Maps Stem::operator()(Graph& graph, Pieces pieces) const {
  const Grids frames = nn::sizes_of(pieces);
  nn::Maps maps{graph.patches({.pieces = frames, .side = 1, .channels = bins_}), frames};
  for (const nn::Convolution* convolution : {&first_, &second_}) {
    maps = (*convolution)(maps);
    maps.values = activate(maps.values, Activation::kGelu);
  }
  return maps;
}

void Stem::export_to(Export& gguf) const {
  gguf.set("num_mel_bins", bins_);
  for (const char* bias : {"a.conv1d.1.bias", "a.conv1d.2.bias"}) gguf.reshape(bias, {-1, 1});
}

Encoder::Encoder(const Source& source, const char* checkpoint_prefix, const Variant& variant)
    : settings_(read_settings(source)),
      stem_(source.weights / Name{"a", checkpoint_prefix}, read_bins(source, variant.seconds),
            settings_.width) {
  const nn::Binder tower = source.weights / Name{"a", checkpoint_prefix};
  const nn::Binder table = tower / Name{"position_embd", "embed_positions"} / "weight";
  if (variant.stores_positions) {
    positions_ = table.matrix(kPositions, width());
  } else {
    positions_ = nn::sinusoids(kPositions, width());
    table.ignore();  // Converters write the same values.
  }
  blocks_ = {tower / Name{"blk", "layers"}, settings_, block_names()};
  last_norm_ = {tower / Name{"post_ln", variant.last_norm}, width(), settings_.epsilon};
}

void Encoder::export_to(Export& gguf, std::string_view projector) const {
  gguf.begin(projector, settings_);
  stem_.export_to(gguf);
  gguf.put("a.position_embd.weight", {{kPositions, width()}, positions_});
}

media::Prepared log_mel_of_each(std::span<const float> samples, const AudioWindows& windows,
                                int bins, int threads) {
  media::Prepared prepared;
  for (const auto& [piece, range] : windows) {
    const auto within = samples.subspan(
        range.begin, std::min<int64_t>(range.size, std::ssize(samples) - range.begin));
    media::Spectrogram spectrogram = media::whisper_log_mel(within, kWindowSamples, bins, threads);
    prepared.pieces.emplace_back(spectrogram.view(0, piece.size.width));
    prepared.floats.push_back(std::move(spectrogram.values));
  }
  return prepared;
}

media::Prepared Encoder::log_mel_of_whole(std::span<const float> samples, int64_t length,
                                          const AudioWindows& windows, int threads) const {
  return cut_into(windows, media::whisper_log_mel(samples, length, stem_.bins(), threads));
}

Value Encoder::hidden(Graph& graph, Pieces pieces, const Grids& lengths) const {
  const nn::Maps maps = stem_(graph, pieces);
  const Value x =
      nn::with_lengths(maps.values, maps.sizes, lengths) +
      nn::look_up(graph.constant(positions_), lengths, [](Size, Point cell) { return cell.x; });
  std::vector<graph::Segment> segments = *nn::each_alone(lengths);
  for (size_t i = 0; i < pieces.size(); ++i) segments[i].keys.size = pieces[i].valid;
  return blocks_(x, {std::make_shared<const std::vector<graph::Segment>>(std::move(segments))});
}

Value Encoder::operator()(Graph& graph, Pieces pieces) const {
  return (*this)(graph, pieces, nn::valid_lengths(pieces));
}

Value Encoder::pairs(Graph& graph, Pieces pieces) const {
  const Grids lengths = nn::valid_lengths(pieces);
  Grids even = lengths;
  for (Size& length : even) length.width -= length.width % 2;
  const Value x = nn::with_lengths(hidden(graph, pieces, lengths), lengths, even);
  const int count = static_cast<int>(x.rows());
  return last_norm_(nn::average_pool(x, {{count, 1}}, {count / 2, 1}));
}

}  // namespace percepta::families::whisper

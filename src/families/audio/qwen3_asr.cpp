// Qwen3-ASR (Qwen, 2026): convolutions over each second of the spectrogram, then Whisper's blocks
// over each eight seconds. 13 rows a second.
#include "base/numbers.h"
#include "families/parts/whisper_encoder.h"

namespace percepta::families {
namespace {

constexpr int kChunkFrames = 100;
constexpr int kWindowFrames = 800;
constexpr int kShrink = 8;
constexpr int kChunkPositions = ceil_div(kChunkFrames, kShrink);
/// A shorter recording is filled up with silence.
constexpr int64_t kLeastSamples = 8000;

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

class Qwen3Asr : public AudioFamily {
 public:
  explicit Qwen3Asr(const Source& source)
      : settings_(whisper::read_settings(source)),
        bins_(whisper::read_bins(source)),
        positions_(nn::sinusoids(kChunkPositions, settings_.width)) {
    require_integer(source.tower, "n_window", kChunkFrames / 2);
    require_integer(source.tower, "n_window_infer", kWindowFrames);
    require_integer(source.processor(), "min_length", kLeastSamples);
    const nn::Binder tower = source.weights / Name{"a", "audio_tower"};
    int64_t channels = 1;
    for (const int number : {1, 2, 3}) {
      stem_.push_back(bind_transposed(
          tower / Name{fmt::format("conv2d.{}", number), fmt::format("conv2d{}", number)},
          channels));
      channels = stem_.back().outputs();
    }
    flatten_ = nn::Linear(tower / "conv_out", settings_.width, channels * ceil_div(bins_, kShrink),
                          Bias::kIfPresent)
                   .for_channels_last(channels);
    (tower / "position_embd").ignore();  // Converters write the same sinusoids.
    blocks_ = {tower / Name{"blk", "layers"}, settings_, whisper::block_names()};
    last_norm_ = {tower / Name{"post_ln", "ln_post"}, settings_.width, settings_.epsilon};
    // Qwen's own checkpoints have the projector inside the tower.
    const std::string projector =
        (tower / "proj1").has_weight() ? "audio_tower.proj" : "multi_modal_projector.linear_";
    mlp_ = nn::Mlp::plain(source.weights / Name{"mm.a.mlp.1", projector + '1'},
                          source.weights / Name{"mm.a.mlp.2", projector + '2'}, settings_.width,
                          settings_.activation);
  }

  Traits traits() const override {
    return {mlp_.outputs(), "<|audio_pad|>", {"<|audio_start|>", "<|audio_end|>"}};
  }

  AudioWindows windows_of(int64_t samples) const override {
    const int64_t all_frames = std::max(samples, kLeastSamples) / media::kHop;
    AudioWindows windows;
    for (int64_t first = 0; first < all_frames; first += kWindowFrames) {
      const int frames = static_cast<int>(std::min<int64_t>(kWindowFrames, all_frames - first));
      const int positions =
          frames / kChunkFrames * kChunkPositions + ceil_div(frames % kChunkFrames, kShrink);
      const int64_t begin = first * media::kHop;
      const int64_t end = first + frames < all_frames ? (first + frames) * media::kHop : samples;
      windows.push_back({.piece = {{round_up(frames, kChunkFrames), 1}, positions},
                         .samples = {begin, end - begin}});
    }
    return windows;
  }

  media::Prepared log_mel(std::span<const float> samples, const AudioWindows& windows,
                          int threads) const override {
    const int64_t length = std::max(std::ssize(samples), kLeastSamples);
    return cut_into(windows, media::whisper_log_mel(samples, length, bins_, threads));
  }

  PieceRows rows_of(const Piece& piece) const override {
    return {{static_cast<int>(piece.valid), 1}};
  }

  Value forward(Graph& graph, Pieces pieces) const override {
    const Value frames =
        graph.patches({.pieces = nn::sizes_of(pieces), .side = 1, .channels = bins_});
    const int64_t chunks = frames.rows() / kChunkFrames;
    nn::Maps maps{reshape(frames, 1), Grids(chunks, {bins_, kChunkFrames})};
    for (const nn::Convolution& convolution : stem_) {
      maps = convolution(maps);
      maps.values = activate(maps.values, Activation::kGelu);
    }
    const Value x = flatten_(reshape(maps.values, maps.sizes[0].width * maps.values.columns())) +
                    nn::repeat(graph.constant(positions_), chunks);
    Grids whole;
    for (const Piece& piece : pieces)
      whole.push_back({piece.size.width / kChunkFrames * kChunkPositions, 1});
    const Grids valid = nn::valid_lengths(pieces);
    return mlp_(last_norm_(blocks_(nn::with_lengths(x, whole, valid), {nn::each_alone(valid)})));
  }

  void export_to(Export& gguf) const override {
    gguf.begin("qwen3a", settings_);
    gguf.set("num_mel_bins", bins_);
    gguf.put("a.position_embd.weight", {{whisper::kPositions, settings_.width},
                                        nn::sinusoids(whisper::kPositions, settings_.width)});
    for (const int number : {1, 2, 3})
      gguf.reshape(fmt::format("a.conv2d.{}.bias", number), {-1, 1, 1});
  }

 private:
  nn::TransformerSettings settings_;
  int bins_;
  Weight positions_;
  std::vector<nn::Convolution> stem_;
  nn::Linear flatten_;
  nn::Blocks blocks_;
  nn::Norm last_norm_;
  nn::Mlp mlp_;
};

}  // namespace

extern const Entry kQwen3Asr = entry<Qwen3Asr>(
    "qwen3-asr", [](const Source& source) { return source.declares("qwen3a", "qwen3_asr"); });

}  // namespace percepta::families

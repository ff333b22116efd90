// Voxtral Realtime (Mistral AI, 2026): a causal encoder with a sliding window, and a row for every
// 80 ms, which the language model adds to a token's embedding. Here it takes whole recordings.
#include "base/numbers.h"
#include "families/parts/whisper_encoder.h"

namespace percepta::families::voxtral_realtime {
namespace {

constexpr int kStack = 4;
constexpr int kRowFrames = 2 * kStack;
constexpr int64_t kRowSamples = int64_t{kRowFrames} * media::kHop;
// Rows of silence, as Mistral's tokenizer adds them. The model's delay comes after the end too.
constexpr int kRowsBefore = 32;
constexpr int kRowsAfter = 11;

nn::TransformerSettings read_settings(const Source& source) {
  require_text(source.tower, "activation_function", "gelu");
  require_integer(source.tower, "projector.stack_factor", kStack);
  require_integer(source.settings, "downsample_factor", kStack);
  require_integer(source.settings, "audio_length_per_tok", kRowFrames);
  return read_transformer(source,
                          {.width = 1280,
                           .heads = 32,
                           .depth = 32,
                           .epsilon = 1e-5F,
                           .activation = Activation::kSilu,
                           .norm = NormKind::kRms,
                           .gated = true,
                           .mlp_bias = Bias::kIfPresent,
                           .head_order = source.is_gguf() ? nn::pairs_adjacent : nn::pairs_apart,
                           .own_head_width = 64},
                          {.epsilon = "rms_norm_eps"});
}

class VoxtralRealtime : public AudioFamily {
 public:
  explicit VoxtralRealtime(const Source& source)
      : settings_(read_settings(source)),
        rotary_base_(read_rotary(source, settings_, 1e6).base),
        reach_(source.tower.count(source.key({"window_size", "sliding_window"}), 750) - 1),
        delay_(source.settings.integer("default_num_delay_tokens", 0, 1024, 6)),
        highest_level_(static_cast<float>(source.processor().real("global_log_mel_max", 1.5))),
        stem_(source.weights / Name{"a", "audio_tower.embedder"}, whisper::read_bins(source),
              settings_.width, nn::Padding::kCausal) {
    const nn::Binder tower = source.weights / Name{"a", "audio_tower"};
    nn::BlockNames names = nn::llama_block_names();
    names.norm1 = "self_attn_layer_norm";
    names.norm2 = "final_layer_norm";
    blocks_ = {tower / Name{"blk", "layers"}, settings_, names};
    last_norm_ = nn::rms_norm(tower / Name{"post_ln", "norm"}, settings_.width, settings_.epsilon);
    const nn::Binder projector = source.weights / Name{"mm.a.mlp", "multi_modal_projector"};
    mlp_ =
        nn::Mlp::plain(projector / Name{"1", "linear_1"}, projector / Name{"2", "linear_2"},
                       int64_t{kStack} * settings_.width,
                       read_activation(source.settings, "projector_hidden_act", Activation::kGelu),
                       Bias::kIfPresent);
  }

  Traits traits() const override { return {.width = mlp_.outputs(), .added_to_tokens = true}; }

  /// So that memory is bounded, a long recording is cut. Each later window starts with all that its
  /// first row depends on through every block, and so the rows are those of the whole.
  AudioWindows windows_of(int64_t samples) const override {
    constexpr int64_t kLeastRows = 7500;
    const int64_t lead = ceil_div(int64_t{settings_.depth} * reach_ + 2, int64_t{kStack});
    const int64_t step = std::max(2 * lead, kLeastRows);
    const int64_t rows = kRowsBefore + ceil_div(samples, kRowSamples) + delay_ + kRowsAfter;
    const auto sample_at = [&](int64_t row) {
      return std::clamp<int64_t>((row - kRowsBefore) * kRowSamples, 0, samples);
    };
    AudioWindows windows;
    for (int64_t first = 0; first < rows; first += step) {
      const int64_t kept = std::min(step, rows - first);
      const auto frames = static_cast<int>((std::min(lead, first) + kept) * kRowFrames);
      windows.push_back(
          {.piece = {{frames, 1}, kept * kStack},
           .samples = {sample_at(first), sample_at(first + kept) - sample_at(first)}});
    }
    return windows;
  }

  media::Prepared log_mel(std::span<const float> samples, const AudioWindows& windows,
                          int threads) const override {
    AudioWindows padded = windows;
    int64_t end = 0;
    for (auto& [piece, range] : padded) {
      end += piece.valid / kStack * kRowSamples;
      range.begin = end - int64_t{piece.size.width} * media::kHop;
    }
    return cut_into(padded, media::streaming_log_mel(samples, kRowsBefore * kRowSamples, end,
                                                     stem_.bins(), highest_level_, threads));
  }

  PieceRows rows_of(const Piece& piece) const override {
    return {{static_cast<int>(piece.valid / kStack), 1}};
  }

  Value forward(Graph& graph, Pieces pieces) const override {
    const auto [embedded, lengths] = stem_(graph, pieces);
    const int head = settings_.head_width();
    const Value x = blocks_(embedded, {nn::each_to_its_past(lengths, reach_),
                                       nn::rotations_along(lengths, head, head / 2, rotary_base_)});
    const Value kept = nn::last_rows(x, lengths, nn::valid_lengths(pieces));
    return mlp_(reshape(last_norm_(kept), kStack * x.columns()));
  }

  void export_to(Export& gguf) const override {
    gguf.begin("voxtral_rt", settings_);
    gguf.set("window_size", reach_ + 1);
    gguf.set("projector.stack_factor", kStack);
    stem_.export_to(gguf);
    gguf.reorder_heads(settings_, nn::pairs_adjacent);
  }

 private:
  nn::TransformerSettings settings_;
  double rotary_base_;
  int reach_;
  int delay_;
  float highest_level_;
  whisper::Stem stem_;
  nn::Blocks blocks_;
  nn::Norm last_norm_;
  nn::Mlp mlp_;
};

}  // namespace

extern const Entry kEntry = entry<VoxtralRealtime>("voxtral-realtime", [](const Source& source) {
  return source.declares("voxtral_rt", "voxtral_realtime");
});

}  // namespace percepta::families::voxtral_realtime

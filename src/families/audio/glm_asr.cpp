// GLM-ASR (Zhipu AI, 2025): Whisper with rotary positions in place of its table, four positions to
// a row, and two layers.
#include "families/parts/whisper_encoder.h"

namespace percepta::families::glm_asr {
namespace {

constexpr int kStack = 4;
constexpr int kMostWindows = 21;

nn::TransformerSettings read_settings(const Source& source) {
  nn::TransformerSettings settings = read_transformer(source, {1280, 20, 32, nn::kTorchEpsilon});
  require_integer(source.tower, "num_key_value_heads", settings.heads);
  require_integer(source.tower, "head_dim", settings.head_width());
  require_integer(source.tower, "projector.stack_factor", kStack);
  for (const char* key : {"partial_rotary_factor", "rope_parameters.partial_rotary_factor"})
    require_reals(source.tower, key, {0.5});
  settings.head_order = source.is_gguf() ? nn::pairs_adjacent : nn::first_half_turns;
  return settings;
}

class GlmAsr : public AudioFamily {
 public:
  explicit GlmAsr(const Source& source)
      : settings_(read_settings(source)),
        rotary_base_(read_rotary(source, settings_).base),
        stem_(source.weights / Name{"a", "audio_tower"}, whisper::read_bins(source),
              settings_.width),
        blocks_(source.weights / Name{"a.blk", "audio_tower.layers"}, settings_,
                nn::llama_block_names("mlp.fc1", "mlp.fc2")),
        last_norm_(source.weights / Name{"mm.a.norm_pre", "audio_tower.norm"}, settings_.width,
                   settings_.epsilon) {
    (source.weights / "a.position_embd").ignore();  // Whisper's, which the authors keep unused.
    const nn::Binder projector = source.weights / Name{"mm.a.mlp", "multi_modal_projector"};
    mlp_ =
        nn::Mlp::plain(projector / Name{"1", "linear_1"}, projector / Name{"2", "linear_2"},
                       int64_t{kStack} * settings_.width,
                       read_activation(source.settings, "projector_hidden_act", Activation::kGelu));
    // The authors' first layout has learned rows in the markers' places.
    if ((source.weights / "v.boi").exists()) {
      ends_ = nn::stacked({(source.weights / "v.boi").vector(mlp_.outputs()),
                           (source.weights / "v.eoi").vector(mlp_.outputs())});
    }
  }

  Traits traits() const override {
    return {mlp_.outputs(), "<|pad|>",
            ends_ != nullptr ? Markers{} : Markers{"<|begin_of_audio|>", "<|end_of_audio|>"}};
  }

  /// The padding is attended to, and so every window is computed whole.
  AudioWindows windows_of(int64_t samples) const override {
    AudioWindows windows = whisper::masked_windows(samples, kMostWindows);
    for (AudioWindow& window : windows)
      window.piece = {{whisper::kFrames, 1}, window.piece.valid / kStack * kStack};
    std::erase_if(windows, [](const AudioWindow& window) { return window.piece.valid == 0; });
    return windows;
  }

  media::Prepared log_mel(std::span<const float> samples, const AudioWindows& windows,
                          int threads) const override {
    return whisper::log_mel_of_each(samples, windows, stem_.bins(), threads);
  }

  PieceRows rows_of(const Piece& piece) const override {
    return {{static_cast<int>(piece.valid / kStack), 1}};
  }

  Value forward(Graph& graph, Pieces pieces) const override {
    const auto [embedded, lengths] = stem_(graph, pieces);
    const int head = settings_.head_width();
    const Value x = blocks_(embedded, {nn::each_alone(lengths),
                                       nn::rotations_along(lengths, head, head / 4, rotary_base_)});
    const Value kept = last_norm_(nn::with_lengths(x, lengths, nn::valid_lengths(pieces)));
    return mlp_(reshape(kept, kStack * kept.columns()));
  }

  Weight separators() const override { return ends_; }
  void lay_out(PromptLayout& layout, const TokenLimits& /*limits*/) const override {
    if (ends_ != nullptr) layout.add_separator(0);
    layout.add_all_pieces(traits().markers);
    if (ends_ != nullptr) layout.add_separator(1);
  }

  void export_to(Export& gguf) const override {
    gguf.begin("glma", settings_);
    gguf.set("projector.stack_factor", kStack);
    stem_.export_to(gguf);
    gguf.reorder_heads(settings_, nn::pairs_adjacent);
  }

 private:
  nn::TransformerSettings settings_;
  double rotary_base_;
  whisper::Stem stem_;
  nn::Blocks blocks_;
  nn::Norm last_norm_;
  nn::Mlp mlp_;
  Weight ends_;
};

}  // namespace

extern const Entry kEntry = entry<GlmAsr>(
    "glm-asr", [](const Source& source) { return source.declares("glma", "glmasr"); });

}  // namespace percepta::families::glm_asr

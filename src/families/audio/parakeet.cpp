// Parakeet (NVIDIA, 2024): a FastConformer. As the sound of Nemotron 3 Nano Omni it has two more
// layers. Of a recogniser, the rows are the encoder's last hidden state.
#include <cmath>

#include "families/parts/fast_conformer.h"
#include "families/parts/tower_settings.h"

namespace percepta::families::parakeet {
namespace {

bool is_recogniser(const Source& source) {
  return source.is_checkpoint("parakeet_ctc") || source.is_checkpoint("parakeet_tdt") ||
         source.is_checkpoint("parakeet_rnnt");
}

/// Only where transformers has saved Nemotron's config is it in the usual place.
Settings tower_of(const Source& source) {
  for (const char* key : {"sound_config", "encoder_config"}) {
    if (source.settings.has(key)) return source.settings.section(key);
  }
  return source.tower;
}

FastConformer::Settings read_settings(const Source& source) {
  const Settings& tower = source.tower;
  const bool recognises = is_recogniser(source);
  const nn::TransformerSettings defaults{.width = 1024,
                                         .heads = 8,
                                         .depth = 24,
                                         .epsilon = nn::kTorchEpsilon,
                                         .activation = Activation::kSilu,
                                         .attention_bias = Bias::kIfPresent,
                                         .mlp_bias = Bias::kIfPresent};
  FastConformer::Settings settings{read_transformer(source, defaults),
                                   tower.integer("num_mel_bins", 1, 512, 80)};
  if (tower.flag("scale_input", recognises))
    settings.input_scale = std::sqrt(static_cast<float>(settings.width));
  settings.last_frame =
      recognises ? FastConformer::LastFrame::kDropped : FastConformer::LastFrame::kMasked;
  require_integer(tower, "subsampling_factor", 8);
  require_integer(tower, "subsampling_conv_stride", 2);
  require_text(tower, "subsampler_hidden_act", "relu");
  tower.ignore("conv_kernel_size");         // The tensors tell.
  source.settings.ignore("clip.use_gelu");  // It is the other tower's.
  if (recognises) require_nemo_features(source.processor(), settings.bins);
  return settings;
}

Weight weight_of(const std::vector<float>& values) {
  return nn::generated(1, std::ssize(values), [values](int64_t, int64_t i) { return values[i]; });
}

class Parakeet : public AudioFamily {
 public:
  explicit Parakeet(const Source& source)
      : Parakeet(source.with_tower(tower_of(source)),
                 source.weights /
                     Name{"a", is_recogniser(source) ? "encoder" : "sound_encoder.encoder"}) {}

  Traits traits() const override {
    if (!mlp_) return {tower_.settings().width};
    return {mlp_->outputs(), "<so_embedding>", {"<so_start>", "<so_end>"}};
  }
  AudioWindows windows_of(int64_t samples) const override { return tower_.windows_of(samples); }
  media::Prepared log_mel(std::span<const float> samples, const AudioWindows& windows,
                          int threads) const override {
    return tower_.log_mel(samples, windows, threads);
  }
  PieceRows rows_of(const Piece& piece) const override { return tower_.rows_of(piece); }
  Value forward(Graph& graph, Pieces pieces) const override {
    const Value x = tower_(graph, pieces);
    return mlp_ ? (*mlp_)(norm_(x)) : x;
  }

  void export_to(Export& gguf) const override {
    if (!mlp_) return;
    const FastConformer::Settings& settings = tower_.settings();
    gguf.begin("parakeet", settings);
    gguf.set("num_mel_bins", settings.bins);
    gguf.set("subsampling_factor", 8);
    const int64_t taps = gguf.at("a.blk.0.conv_dw.weight").shape.back();
    gguf.set("conv_kernel_size", static_cast<int>(taps));
    gguf.edit("conv_dw.weight", [&](Export::Tensor& tensor) {
      tensor = {{1, 1, settings.width, taps}, tensor.values};
    });
    for (const char* name : {"conv_pw1.weight", "conv_pw2.weight"})
      gguf.reshape(name, {-1, settings.width});
    for (const int index : {0, 2, 3, 5, 6}) {
      gguf.reshape(fmt::format("a.conv1d.{}.bias", index), {1, -1, 1, 1});
      // llama.cpp's own converter keeps these kernels in f32.
      gguf.at(fmt::format("a.conv1d.{}.weight", index)).use = nn::Use::kOther;
    }
    gguf.put("a.mel_filters", {{1, settings.bins, media::kNemoFrequencies},
                               weight_of(media::nemo_filters(settings.bins))});
    gguf.put("a.window", {{400}, weight_of(media::nemo_window())});
  }

 private:
  Parakeet(const Source& source, const nn::Binder& tower) : tower_(tower, read_settings(source)) {
    // The usual filters and window, which are computed.
    for (const char* name : {"mel_filters", "window", "feature_extractor"}) (tower / name).ignore();
    if (is_recogniser(source)) return;
    const int width = tower_.settings().width;
    const nn::Binder projector = source.weights / Name{"mm.a", "sound_projection"};
    norm_ = nn::rms_norm(projector / Name{"norm_pre", "norm"}, width, 1e-5F);
    mlp_ =
        nn::Mlp::plain(projector / Name{"mlp.1", "linear1"}, projector / Name{"mlp.2", "linear2"},
                       width, Activation::kReluSquared, Bias::kIfPresent);
  }

  FastConformer tower_;
  nn::Norm norm_;
  std::optional<nn::Mlp> mlp_;
};

}  // namespace

extern const Entry kEntry = entry<Parakeet>("parakeet", [](const Source& source) {
  const bool is_omni =
      source.is_checkpoint("nemotron_h_omni") || source.has_architecture("NemotronH_");
  return source.is_projector("parakeet") || is_recogniser(source) ||
         (is_omni && (source.is_declared() || source.settings.has("sound_config")));
});

}  // namespace percepta::families::parakeet

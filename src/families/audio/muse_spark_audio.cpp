// The sound of Muse Spark (Meta, 2026): a pyramid of causal convolutions over the samples
// themselves, and a row for every 80 ms.
#include "families/parts/tower_settings.h"
#include "families/parts/waveform.h"

namespace percepta::families::muse_spark_audio {
namespace {

struct ConvBlock {
  nn::Convolution convolution;
  nn::Norm norm;
  nn::Mlp mlp;
};

struct Level {
  int stride;
  nn::Linear patches;
  nn::Norm norm;
  std::vector<ConvBlock> blocks;
};

class MuseSparkAudio : public AudioFamily {
 public:
  explicit MuseSparkAudio(const Source& source)
      : stages_(read_stages(source.tower, "patch_sizes", {16, 6, 5, 4}, {2, 2, 2, 2})),
        taps_(source.tower.integer("conv_kernel_size", 1, 255, 7)),
        epsilon_(static_cast<float>(source.tower.real(
            source.key({"attention.layer_norm_epsilon", "rms_norm_eps"}), 1e-6))) {
    const Activation activation = read_activation(source.tower, "hidden_act", Activation::kGelu);
    const nn::Binder tower = source.weights / Name{"a", "audio_tower"};
    int64_t width = 1;
    int row_samples = 1;
    int64_t reach = 0;
    for (const auto [stride, depth] : stages_) {
      const nn::Binder layer = tower / Name{"", fmt::format("layers.{}", levels_.size())};
      const nn::Binder patches =
          layer / Name{fmt::format("patch.{}", levels_.size()), "patch_embedder"};
      Level& level =
          levels_.emplace_back(Level{stride, {patches / Name{"", "proj"}, width * stride}});
      width = level.patches.outputs();
      level.norm = nn::rms_norm(patches / "norm", width, epsilon_);
      for (int index = 0; index < depth; ++index, ++depth_) {
        const nn::Binder block = layer / Name{"", fmt::format("conv_blocks.{}", index)};
        const std::string mixer = fmt::format("conv1d.{}", depth_);
        const nn::Binder mlp = block / Name{fmt::format("blk.{}", depth_), "mlp"};
        const nn::Linear up(mlp / Name{"ffn_up", "fc1"}, width);
        level.blocks.push_back(
            {causal(nn::Convolution::depthwise(block / Name{mixer, "conv"}, width, {taps_, 1}, 1,
                                               Bias::kRequired)),
             nn::rms_norm(block / Name{mixer + ".norm", "norm"}, width, epsilon_),
             {up, activation, {mlp / Name{"ffn_down", "fc2"}, width, up.outputs()}}});
      }
      row_samples *= stride;
      reach += int64_t{depth} * (taps_ - 1) * row_samples;
    }
    levels_.front().patches.affine.is_sensitive = true;  // Quiet tones are a ripple on loud ones.
    windows_ = {row_samples, reach};
    norm_ = nn::rms_norm(tower / Name{"pre_ln", "norm"}, width, epsilon_);
    projection_ = {source.weights / Name{"mm.a.fc", "audio_tower.proj"}, width};
    post_norm_ =
        nn::rms_norm(tower / Name{"post_ln", "post_proj_norm"}, projection_.outputs(), epsilon_);
    // The language model's, for all its embeddings.
    last_norm_ =
        nn::Norm({NormKind::kRms,
                  static_cast<float>(source.settings.real("text_config.rms_norm_eps", 1e-5))});

    require_integer(source.processor(), "sampling_rate", CausalWindows::kSampleRate);
    require_integer(source.processor(), "samples_per_token", row_samples);
    require_integer(source.tower, "block_count", depth_);
    // The tensors tell, or the format demands them.
    for (const char* key : {"hidden_sizes", "attention.head_count", "num_mel_bins"})
      source.tower.ignore(key);
  }

  Traits traits() const override {
    return {projection_.outputs(), "<|audio|>", {"<|soft_audio_start|>", "<|soft_audio_end|>"}};
  }

  int sample_rate() const override { return CausalWindows::kSampleRate; }
  AudioWindows windows_of(int64_t samples) const override { return windows_(samples); }
  media::Prepared log_mel(std::span<const float> samples, const AudioWindows& windows,
                          int /*threads*/) const override {
    return windows_.cut({samples.begin(), samples.end()}, windows);
  }
  PieceRows rows_of(const Piece& piece) const override { return CausalWindows::rows_of(piece); }

  Value forward(Graph& graph, Pieces pieces) const override {
    auto [x, lengths] = windows_.samples_of(graph, pieces);
    for (const Level& level : levels_) {
      x = level.norm(level.patches(reshape(x, level.stride * x.columns())));
      for (Size& length : lengths) length.width /= level.stride;
      for (const auto& [convolution, norm, mlp] : level.blocks)
        x = x + mlp(norm(convolution({x, lengths}).values));
    }
    return last_norm_(post_norm_(projection_(norm_(CausalWindows::own_rows(x, pieces)))));
  }

  void export_to(Export& gguf) const override {
    std::vector<int> widths;
    widths.reserve(levels_.size());
    for (const Level& level : levels_) widths.push_back(static_cast<int>(level.patches.outputs()));
    gguf.begin("muse-spark-audio", nn::TransformerSettings{widths.back(), 1, depth_, epsilon_});
    gguf.set("hidden_sizes", widths);
    export_stages(gguf, stages_, taps_);
  }

 private:
  Stages stages_;
  int taps_;
  float epsilon_;
  int depth_ = 0;
  std::vector<Level> levels_;
  CausalWindows windows_;
  nn::Norm norm_;
  nn::Linear projection_;
  nn::Norm post_norm_;
  nn::Norm last_norm_;
};

}  // namespace

extern const Entry kEntry = entry<MuseSparkAudio>("muse-spark-audio", [](const Source& source) {
  return source.declares("muse-spark-audio", "muse_spark");
});

}  // namespace percepta::families::muse_spark_audio

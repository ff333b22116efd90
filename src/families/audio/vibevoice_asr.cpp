// VibeVoice-ASR (Microsoft, 2026): two causal ConvNeXts over the samples themselves, one acoustic
// and one semantic, whose rows are added. The reference adds noise to the first unless told not to.
#include <cmath>

#include "families/parts/tower_settings.h"
#include "families/parts/waveform.h"

namespace percepta::families::vibevoice_asr {
namespace {

struct ConvNextBlock {
  nn::Norm norm1;
  nn::Convolution mixer;
  nn::Norm norm2;
  nn::Mlp mlp;

  ConvNextBlock(const nn::Binder& block, int64_t width, int taps, float epsilon)
      : norm1(nn::rms_norm(block / "norm", width, epsilon)),
        mixer(causal(nn::Convolution::depthwise(block / Name{"dw", "mixer.conv"}, width, {taps, 1},
                                                1, Bias::kRequired))),
        norm2(nn::rms_norm(block / "ffn_norm", width, epsilon)) {
    const Weight scale = (block / Name{"ls1.weight", "gamma"}).vector(width);
    for (Weight* part : {&mixer.affine.weight, &mixer.affine.bias})
      *part = nn::combined(*part, scale, std::multiplies());
    const nn::Linear up(block / Name{"ffn_up", "ffn.linear1"}, width);
    const nn::Linear down(block / Name{"ffn_down", "ffn.linear2"}, width, up.outputs());
    mlp = {up, Activation::kGelu,
           down.times((block / Name{"ls2.weight", "ffn_gamma"}).vector(width))};
  }

  Value operator()(const nn::Maps& in) const {
    const Value x = in.values + mixer({norm1(in.values), in.sizes}).values;
    return x + mlp(norm2(x));
  }
};

/// One of the two, with its projector.
struct Tokenizer {
  Stages stages;
  int taps;
  float epsilon;
  /// Before each stage, and after the last.
  std::vector<nn::Convolution> convolutions;
  std::vector<ConvNextBlock> blocks;
  nn::Linear first;
  nn::Norm norm;
  nn::Linear second;
  int row_samples = 1;
  int64_t reach = 0;

  Tokenizer(const Source& source, int number, const std::string& kind) {
    const Settings settings = source.is_gguf()
                                  ? source.tower
                                  : source.settings.section(kind + "_tokenizer_encoder_config");
    stages = source.is_gguf() ? read_stages(settings, "patch_sizes", {}, {})
                              : read_stages(settings, "downsampling_ratios", {2, 2, 4, 5, 5, 8},
                                            {3, 3, 3, 3, 3, 3, 8}, {1});
    taps = settings.integer(source.key({"conv_kernel_size", "kernel_size"}), 1, 255, 7);
    epsilon = static_cast<float>(
        settings.real(source.key({"attention.layer_norm_epsilon", "rms_norm_eps"}), 1e-5));
    require_text(settings, "hidden_act", "gelu");
    const nn::Binder tower =
        source.weights / Name{fmt::format("a.cnx.{}", number), kind + "_tokenizer_encoder"};
    int64_t width = 1;
    const auto convolve = [&](const std::string& name, int size, int stride) {
      convolutions.push_back(causal(nn::Convolution::dense(
          tower / Name{fmt::format("conv.{}", convolutions.size()), name + ".conv"}, width,
          {size, 1}, stride, Bias::kRequired)));
      width = convolutions.back().outputs();
      reach += int64_t{std::max(size - stride, 0)} * row_samples;
      row_samples *= stride;
    };
    for (const auto [stride, depth] : stages) {
      const bool is_stem = convolutions.empty();
      const std::string stage =
          is_stem ? "stem" : fmt::format("conv_layers.{}", convolutions.size() - 1);
      convolve(stage + ".conv", is_stem ? taps : 2 * stride, stride);
      for (int index = 0; index < depth; ++index) {
        blocks.emplace_back(tower / Name{fmt::format("blk.{}", blocks.size()),
                                         fmt::format("{}.stage.{}", stage, index)},
                            width, taps, epsilon);
      }
      reach += int64_t{depth} * (taps - 1) * row_samples;
    }
    convolve("head", taps, 1);
    convolutions.front().affine.is_sensitive = true;  // Quiet tones are a ripple on loud ones.
    require_integer(settings, "block_count", static_cast<int>(blocks.size()));

    const auto layer = [&](const char* in_gguf, int index, const char* in_checkpoint) {
      return source.weights / Name{fmt::format("mm.a.{}.{}", in_gguf, 2 * number + index),
                                   fmt::format("multi_modal_projector.{}_{}", kind, in_checkpoint)};
    };
    first = {layer("mlp", 0, "linear_1"), width};
    norm = nn::rms_norm(layer("mlp_norm", 0, "norm"), first.outputs(), 1e-6F);
    second = {layer("mlp", 1, "linear_2"), first.outputs(), first.outputs()};
  }

  Value operator()(nn::Maps x, Pieces pieces) const {
    auto block = blocks.begin();
    for (size_t stage = 0; stage < stages.size(); ++stage) {
      x = convolutions[stage](x);
      for (int index = 0; index < stages[stage].depth; ++index) x.values = (*block++)(x);
    }
    return second(norm(first(CausalWindows::own_rows(convolutions.back()(x).values, pieces))));
  }
};

class VibevoiceAsr : public AudioFamily {
 public:
  explicit VibevoiceAsr(const Source& source)
      : acoustic_(source, 0, "acoustic"),
        semantic_(source, 1, "semantic"),
        windows_(acoustic_.row_samples, std::max(acoustic_.reach, semantic_.reach)),
        evens_loudness_(source.processor().flag("normalize_audio", true)) {
    if (semantic_.row_samples != acoustic_.row_samples)
      source.settings.reject("semantic_tokenizer_encoder_config.downsampling_ratios",
                             "they must make as many rows as the acoustic ones");
    const Settings extractor = source.processor();
    require_integer(extractor, "sampling_rate", CausalWindows::kSampleRate);
    require_integer(extractor, "target_dB_FS", kDecibels);
    require_reals(extractor, "eps", {kGuard});
    source.settings.ignore("clip.use_gelu");
    // The format demands these.
    for (const char* key : {"attention.head_count", "num_mel_bins"}) source.tower.ignore(key);
  }

  Traits traits() const override {
    return {acoustic_.second.outputs(),
            "<|box_start|>",
            {"<|object_ref_start|>", "<|object_ref_end|>"}};
  }

  int sample_rate() const override { return CausalWindows::kSampleRate; }
  AudioWindows windows_of(int64_t samples) const override { return windows_(samples); }

  media::Prepared log_mel(std::span<const float> samples, const AudioWindows& windows,
                          int /*threads*/) const override {
    double power = 0;
    double peak = 0;
    for (const double sample : samples) {
      power += sample * sample;
      peak = std::max(peak, std::abs(sample));
    }
    double gain = std::pow(10, kDecibels / 20.0) /
                  (std::sqrt(power / static_cast<double>(samples.size())) + kGuard);
    if (gain * peak > 1) gain /= gain * peak + kGuard;
    std::vector<float> scaled(samples.begin(), samples.end());
    if (evens_loudness_) {
      for (float& sample : scaled) sample = static_cast<float>(sample * gain);
    }
    return windows_.cut(std::move(scaled), windows);
  }
  PieceRows rows_of(const Piece& piece) const override { return CausalWindows::rows_of(piece); }

  Value forward(Graph& graph, Pieces pieces) const override {
    const nn::Maps samples = windows_.samples_of(graph, pieces);
    const Value acoustic = acoustic_(samples, pieces);
    return acoustic + semantic_(samples, pieces);
  }

  void export_to(Export& gguf) const override {
    gguf.begin("vibevoice_asr", nn::TransformerSettings{
                                    static_cast<int>(acoustic_.convolutions.back().outputs()), 1,
                                    static_cast<int>(acoustic_.blocks.size()), acoustic_.epsilon});
    export_stages(gguf, acoustic_.stages, acoustic_.taps);
    gguf.reshape(".dw.weight", {-1, acoustic_.taps});
    // llama.cpp refuses these kernels in any type but f32.
    gguf.edit(".dw.weight", [](Export::Tensor& kernel) { kernel.use = nn::Use::kOther; });
  }

 private:
  static constexpr int kDecibels = -25;
  static constexpr double kGuard = 1e-6;

  Tokenizer acoustic_;
  Tokenizer semantic_;
  CausalWindows windows_;
  bool evens_loudness_;
};

}  // namespace

extern const Entry kEntry = entry<VibevoiceAsr>(
    "vibevoice-asr", [](const Source& source) { return source.type == "vibevoice_asr"; },
    {.streams_sound = true});

}  // namespace percepta::families::vibevoice_asr

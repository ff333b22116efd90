#include "store/errata_table.h"

#include <algorithm>

#include "base/numbers.h"
#include "io/document.h"
#include "io/sound.h"
#include "io/video.h"
#include "store/errata.h"

namespace percepta::store {
namespace {

bool has_any(const formats::Settings& settings, std::initializer_list<std::string_view> starts) {
  return std::ranges::any_of(settings.noting_reads().unread_keys(), [&](const std::string& key) {
    return std::ranges::any_of(starts, [&](auto start) { return key.starts_with(start); });
  });
}

bool has_gguf_key(const formats::Settings& settings, const char* key) {
  return settings.has("general.architecture") && settings.has(key);
}

/// Whether the input now gets another prompt or other grids than those that were stored.
bool has_another_layout(const Suspect& input) {
  if (input.model == nullptr) return false;
  const Json planned = input.model->plan(input.entry.input, input.content)->description();
  return input.stored("prompt") != planned["prompt"] || input.stored("grids") != planned["grids"];
}

bool has_oblong_grid(const Suspect& input) {
  return std::ranges::any_of(input.stored("grids"), [](const Json& grid) {
    return !grid.is_array() || grid.size() != 2 || grid[0] != grid[1];
  });
}

/// LLaVA-1.6's tiles for such a picture can lie side by side or one above the other.
bool fits_one_tile(const Suspect& input) {
  const Size size = input.picture().size;
  return std::max(size.width, size.height) <=
         input.model->settings().front().count("clip.vision.image_size", 336);
}

/// Whether rounding the overview's offset, and rounding it down, give different pixels.
bool has_rounded_offset(const Suspect& input) {
  constexpr int kOverview = 1024;
  const Size size = input.picture().size;
  const auto [shorter, longer] = std::minmax({size.width, size.height});
  const int side = round_half_even(static_cast<double>(shorter) / std::max(longer, 1) * kOverview);
  return (kOverview - side) % 4 == 3;
}

constexpr const char* kTorchvision =
    "it did not resize with torchvision's rounding, as the authors do";

constexpr std::array kErrata{
    Erratum{2, Kind::kPicture, " llava ", "moondream2's images were framed and encoded wrongly",
            [](const formats::Settings& settings) {
              return settings.text("general.name", "").find("moondream") != std::string::npos;
            }},
    Erratum{2, Kind::kPicture, " minicpm-v ",
            "MiniCPM-V's positions were wrong for some sizes of image"},
    Erratum{2, Kind::kPicture, "", "the GGUF's own limits on an image's size were not read",
            [](const formats::Settings& settings) {
              return has_any(settings, {"clip.vision.image_min_pixels",
                                        "clip.vision.image_max_pixels", "clip.vision.preproc_"});
            },
            has_another_layout},
    Erratum{2, Kind::kPicture, "", "the GGUF's own filter or rotary base was not read",
            [](const formats::Settings& settings) {
              return has_any(settings, {"clip.vision.image_resize_algo", "clip.rope.freq_base"});
            }},
    Erratum{2, Kind::kPicture, "", "a TIFF of floats was not scaled to its range", nullptr,
            [](const Suspect& input) { return input.picture().has_float_samples; }},
    Erratum{2, Kind::kSound, "", "of several audio tracks, the default was not always taken",
            nullptr, [](const Suspect& input) { return io::sound_track_count(input.content) > 1; }},
    Erratum{2, Kind::kPicture, " qwen2.5-vl ", "Qwen2.5-Omni was given Qwen2.5-VL's markers",
            [](const formats::Settings& settings) {
              return settings.text("clip.projector_type", "") == "qwen2.5o" ||
                     settings.text("clip.vision.projector_type", "") == "qwen2.5o";
            }},
    Erratum{3, Kind::kPicture,
            " cohere2-vision gemma4-unified kimi-k2.5 lfm2-vl llama4 minimax-m3 step3-vl youtu-vl ",
            kTorchvision},
    Erratum{3, Kind::kVideo,
            " gemma4 gemma4-unified glm4v idefics3 internvl qwen2-vl qwen2.5-vl qwen3-vl ",
            kTorchvision},
    Erratum{4, Kind::kPicture, " onyx ", "Muse Glimmer's positions were not transposed",
            [](const formats::Settings& settings) {
              return settings.text("model_type", "") != "muse_spark" &&
                     settings.text("clip.audio.projector_type", "") != "muse-spark-audio" &&
                     !settings.flag("clip.vision.transposed_positions", false) &&
                     !settings.flag("vision_config.transposed_positions", false);
            },
            has_oblong_grid},
    Erratum{4, Kind::kPicture, " hunyuan-vl ", "HunyuanOCR's positions were resampled wrongly"},
    Erratum{4, Kind::kPicture, " llava-next ", "LLaVA-1.6's tiles had their sides swapped",
            [](const formats::Settings& settings) {
              return has_gguf_key(settings, "clip.vision.image_grid_pinpoints") &&
                     !settings.has("percepta.processor");
            },
            [](const Suspect& input) { return fits_one_tile(input) || has_another_layout(input); }},
    Erratum{4, Kind::kPicture, " deepseek-ocr nemotron-omni qwen3-vl ",
            "the GGUF's own rule for an image's size was not followed",
            [](const formats::Settings& settings) {
              return has_gguf_key(settings, "clip.vision.preproc_max_tiles") ||
                     settings.flag("clip.has_audio_encoder", false);
            },
            has_another_layout},
    Erratum{4, Kind::kPicture, " deepseek-ocr2 ", "DeepSeek-OCR 2's overview was a pixel off",
            nullptr, has_rounded_offset},
    Erratum{
        4, Kind::kPicture, "", "transparency was shown over white, and not the chequerboard",
        nullptr, [](const Suspect& input) { return input.picture().has_alpha; },
        [](const Json& options) { return options.value("background", Json()) == "chequerboard"; }},
    Erratum{4, Kind::kPicture, "", "colour profiles and HDR were not converted to sRGB", nullptr,
            [](const Suspect& input) { return !input.picture().is_srgb; },
            [](const Json& options) { return options.value("icc", Json()) != "ignore"; }},
    Erratum{4, Kind::kPicture, "", "a raw file's largest preview, or a fax's shape, was not used",
            nullptr,
            [](const Suspect& input) {
              return input.picture().is_raw || input.picture().has_oblong_pixels;
            }},
    Erratum{4, Kind::kPicture, "", "only a TIFF's first page was encoded", nullptr,
            [](const Suspect& input) { return io::is_document(input.content); }},
    Erratum{4, Kind::kSound, " gemma3n-audio ",
            "Gemma 3n's 188 token positions were not all filled", nullptr, has_another_layout},
    Erratum{4, Kind::kSound, "", "channels in opposite phase cancelled each other", nullptr,
            [](const Suspect& input) { return io::has_cancelling_channels(input.content); }},
    Erratum{4, Kind::kVideo, " qwen2-vl qwen2.5-vl ",
            "Qwen's own choice of frames and sizes was not followed"},
    Erratum{4, Kind::kVideo, " glm4v qwen3-vl ", "the model's limit on a video's pixels was wrong",
            nullptr, has_another_layout},
    Erratum{4, Kind::kVideo, "",
            "the frames were not as a player shows them, as in HDR or interlaced video", nullptr,
            [](const Suspect& input) { return io::needs_more_than_decoding(input.content); }},
};

static_assert(kErrata.back().fixed_in == kRules, "a new version of the rules needs an erratum");

}  // namespace

Json Suspect::stored(const char* field) const {
  return parse_object(entry.rows.value().description).value(field, Json::array());
}

const io::PictureHeader& Suspect::picture() const {
  if (!picture_) picture_ = io::read_picture_header(content).value_or(io::PictureHeader());
  return *picture_;
}

std::span<const Erratum> errata_table() { return kErrata; }

}  // namespace percepta::store

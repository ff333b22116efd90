#include "store/errata.h"

#include <algorithm>

#include "base/error.h"
#include "io/picture.h"
#include "io/sound.h"
#include "store/migration.h"

namespace percepta::store {
namespace {

struct Erratum {
  int fixed_in;  ///< The first version of the rules whose rows are right.
  Kind kind;
  /// The families that it concerns, with spaces around each name. Empty for every family.
  std::string_view families;
  const char* reason;
  /// Each test that is given narrows the erratum further.
  bool (*model_test)(const formats::Settings& settings) = nullptr;
  bool (*file_test)(const Content& content) = nullptr;
  /// The rows are right if the input still gets the prompt and the grids that were stored.
  bool changes_layout = false;
};

bool has_any(const formats::Settings& settings, std::initializer_list<std::string_view> starts) {
  return std::ranges::any_of(settings.noting_reads().unread_keys(), [&](const std::string& key) {
    return std::ranges::any_of(starts, [&](auto start) { return key.starts_with(start); });
  });
}

constexpr const char* kTorchvision =
    "it did not resize with torchvision's rounding, as the authors do";

constexpr std::array kErrata{
    Erratum{2, Kind::kPicture, " llava ", "moondream2's pictures were framed and encoded wrongly",
            [](const formats::Settings& settings) {
              return settings.text("general.name", "").find("moondream") != std::string::npos;
            }},
    Erratum{2, Kind::kPicture, " minicpm-v ",
            "MiniCPM-V's positions were wrong for some sizes of picture"},
    Erratum{2, Kind::kPicture, "", "the GGUF's own limits on a picture's size were not read",
            [](const formats::Settings& settings) {
              return has_any(settings, {"clip.vision.image_min_pixels",
                                        "clip.vision.image_max_pixels", "clip.vision.preproc_"});
            },
            nullptr, true},
    Erratum{2, Kind::kPicture, "", "the GGUF's own filter or rotary base was not read",
            [](const formats::Settings& settings) {
              return has_any(settings, {"clip.vision.image_resize_algo", "clip.rope.freq_base"});
            }},
    Erratum{2, Kind::kPicture, "", "a TIFF of floats was not scaled to its range", nullptr,
            [](const Content& content) {
              const std::optional<io::PictureHeader> header = io::read_picture_header(content);
              return header && header->has_float_samples;
            }},
    Erratum{2, Kind::kSound, "", "of several sound tracks, the default was not always taken",
            nullptr, [](const Content& content) { return io::sound_track_count(content) > 1; }},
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
};

static_assert(kErrata.back().fixed_in == kRules, "a new version of the rules needs an erratum");

bool concerns(const Erratum& erratum, int rules, const std::string& family, const Model* model) {
  if (rules >= erratum.fixed_in) return false;
  if (!erratum.families.empty() && erratum.families.find(' ' + family + ' ') == std::string::npos)
    return false;
  return erratum.model_test == nullptr ||
         (model != nullptr && erratum.model_test(model->settings().front()));
}

bool has_same_layout(const Entry& entry, const Model& model) {
  const Json stored = parse_object(entry.rows.value().description);
  const Json planned = model.plan(entry.input, Content::of_file(entry.input))->description();
  return stored.value("prompt", Json()) == planned["prompt"] &&
         stored.value("grids", Json()) == planned["grids"];
}

/// A file that cannot be read has its rows judged again once it can.
bool applies_to_file(const Erratum& erratum, const Entry& entry, const Model* model) try {
  if (erratum.file_test == nullptr && !erratum.changes_layout) return true;
  if (!Stamp::of(entry.input).is_file()) return false;
  if (erratum.changes_layout) return !has_same_layout(entry, *model);
  return erratum.file_test(Content::of_file(entry.input));
} catch (const Failure& failure) {
  return failure.fault() == Fault::kInput;  // This release refuses what the earlier one encoded.
}

}  // namespace

std::string Errata::family(Kind kind) const {
  if (model_ != nullptr) return model_->family(kind);
  const Json family =
      settings_.format_version > 1
          ? settings_.towers.value(name_of(kind), Json::object()).value("family", Json())
          : Json();
  return family.is_string() ? family.get<std::string>() : "";
}

bool Errata::may_apply(int rules) const {
  return std::ranges::any_of(kErrata, [&](const Erratum& erratum) {
    return concerns(erratum, rules, family(erratum.kind), model_);
  });
}

std::string Errata::reason_for(const Entry& entry) const {
  const StoredRows& rows = entry.rows.value();
  if (!rows.erratum.empty() || !may_apply(rows.rules)) return rows.erratum;
  const Kind kind = rows.kind ? *rows.kind : infer_kind(entry, model_);
  for (const Erratum& erratum : kErrata) {
    if (erratum.kind == kind && concerns(erratum, rows.rules, family(kind), model_) &&
        applies_to_file(erratum, entry, model_))
      return erratum.reason;
  }
  return "";
}

void ErrataCounts::log(const Log& log, const fs::path& place, std::string_view consequence) const {
  for (const auto& [reason, count] : counts_) {
    log(LogLevel::kWarning,
        fmt::format("{}: an earlier Percepta made wrong rows of {} input{}, since {}; {}",
                    place.string(), count, count == 1 ? "" : "s", reason, consequence));
  }
}

}  // namespace percepta::store

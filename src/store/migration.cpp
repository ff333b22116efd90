#include "store/migration.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/error.h"
#include "base/numbers.h"
#include "io/picture.h"

namespace percepta::store {
namespace {

/// The checksum of format 1. Its value depends on how the bytes are divided among calls.
class WordSum {
 public:
  void add(std::string_view bytes) {
    mix(bytes.size());
    for (; bytes.size() >= sizeof(uint64_t); bytes.remove_prefix(sizeof(uint64_t))) {
      uint64_t word = 0;
      std::memcpy(&word, bytes.data(), sizeof word);
      mix(word);
    }
    for (const unsigned char byte : bytes) mix(byte);
  }
  std::string text() const { return to_hex(state_); }

 private:
  void mix(uint64_t word) { state_ = std::rotl((state_ ^ word) * 0x9E3779B97F4A7C15U, 29); }

  uint64_t state_ = 1;
};

}  // namespace

void upgrade_options(Json& options) {
  if (!options.value("background", Json()).is_array()) return;
  const auto rgb = options["background"].get<std::vector<unsigned char>>();
  options["background"] = fmt::format("{:02x}", fmt::join(rgb, ""));
}

void adopt_new_options(Json& stored, const Json& current) {
  stored["icc"] = current["icc"];
  // White was recorded whether it was asked for or not.
  if (stored.value("background", Json()) == "ffffff" && current["background"] == "chequerboard")
    stored["background"] = current["background"];
}

void upgrade_line(const Json& fields, StoredRows& rows) {
  // The second release added the digest, which it left out only for a pipe.
  rows.rules = rows.sha256.empty() && rows.stamp.is_file() ? 1 : 2;
  if (fields.contains("times")) {
    rows.kind = Kind::kVideo;
  } else if (fields.contains("windows")) {
    rows.kind = Kind::kSound;
  } else if (!rows.sha256.empty()) {
    rows.kind = Kind::kPicture;
  }
}

/// The fingerprint summed all the settings, and then the towers that the model's first release
/// could run. Which those were is no longer known, so each choice is tried.
bool has_format_1_fingerprint(const Model& model, const std::string& fingerprint,
                              const Json& towers) {
  WordSum with_vision;
  for (const formats::Settings& settings : model.settings()) with_vision.add(settings.to_json());
  WordSum with_audio = with_vision;
  std::vector<std::string> candidates;
  Json tower_sums = Json::object();
  if (!model.family(Kind::kPicture).empty()) {
    WordSum alone;
    model.read_tensors(Kind::kPicture, [&](std::string_view bytes) {
      for (WordSum* sum : {&with_vision, &alone}) sum->add(bytes);
    });
    candidates.push_back(with_vision.text());
    tower_sums["picture"] = alone.text();
    if (!model.family(Kind::kVideo).empty()) {
      alone.add(model.video_settings());
      tower_sums["video"] = alone.text();
    }
  }
  if (!model.family(Kind::kSound).empty()) {
    WordSum alone;
    WordSum with_both = with_vision;
    model.read_tensors(Kind::kSound, [&](std::string_view bytes) {
      for (WordSum* sum : {&with_audio, &with_both, &alone}) sum->add(bytes);
    });
    candidates.insert(candidates.end(), {with_audio.text(), with_both.text()});
    tower_sums["sound"] = alone.text();
  }
  for (const auto& [kind, sum] : tower_sums.items()) {
    if (towers.value(kind, sum) != sum) return false;
  }
  return std::ranges::count(candidates, fingerprint) > 0;
}

bool looks_damaged(std::span<const float> values, bool is_pooled) {
  // A pooled vector has no run of zeros, but other rows may be padded with them.
  const auto run = is_pooled ? std::min<ptrdiff_t>(16, std::ssize(values)) : std::ssize(values);
  return !are_finite(values) ||
         std::search_n(values.begin(), values.end(), run, 0.0F) != values.end();
}

Kind infer_kind(const Entry& entry, const Model* model) {
  if (model != nullptr && model->family(Kind::kSound).empty()) return Kind::kPicture;
  if (model != nullptr && model->family(Kind::kPicture).empty()) return Kind::kSound;
  try {
    if (Stamp::of(entry.input).is_file())
      return io::is_picture(Content::of_file(entry.input)) ? Kind::kPicture : Kind::kSound;
  } catch (const Failure&) {  // NOLINT(bugprone-empty-catch): the grids below must then tell.
  }
  // The rows of sound lie in one line.
  const Json grids = parse_object(entry.rows.value().description).value("grids", Json::array());
  const auto is_one_line = [](const Json& grid) {
    return grid.is_array() && grid.size() == 2 && grid[1] == 1;
  };
  return std::ranges::all_of(grids, is_one_line) ? Kind::kSound : Kind::kPicture;
}

}  // namespace percepta::store

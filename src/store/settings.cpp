#include "store/settings.h"

#include "base/error.h"
#include "store/migration.h"

namespace percepta::store {
namespace {

/// Only the settings that both releases read are compared, since a later one may read more.
std::string difference_of_towers(const Json& stored, const Json& current, Kind kind) {
  const std::string tower = kind == Kind::kSound ? "the audio tower" : "the vision tower";
  const Json family = stored.value("family", Json());
  if (family != current["family"])
    return fmt::format("{} was {}, and is now {}", tower, to_text(family),
                       to_text(current["family"]));
  if (stored.value("tensors", Json()) != current["tensors"]) return tower + "'s weights differ";
  const Json settings = stored.value("settings", Json::object());
  for (const auto& [key, value] : current["settings"].items()) {
    if (settings.contains(key) && settings[key] != value) {
      return fmt::format("{}'s {} was {}, and is now {}", tower, key, to_text(settings[key]),
                         to_text(value));
    }
  }
  return "";
}

}  // namespace

std::optional<JobSettings> JobSettings::from_json(Json fields, const fs::path& source) try {
  JobSettings settings{.format_version = fields.at("format_version")};
  if (settings.format_version > kFormatVersion)
    throw Failure(Fault::kInput, source.string(),
                  "a later Percepta wrote this; upgrade to read it");
  settings.model = fields.at("model");
  settings.model_path = path_in(fields.value("model_path", Json("")));
  settings.fingerprint = fields.at("fingerprint");
  settings.towers.update(fields.value("towers", Json::object()));
  settings.location = path_in(fields.value("location", Json("")));
  for (const Json& root : fields.value("roots", Json::array()))
    settings.roots.insert(path_in(root));
  for (const Json& pattern : fields.value("exclude", Json::array()))
    settings.exclude.push_back(path_in(pattern));
  settings.list_id = fields.value("list_id", "");
  for (const char* key : {"format_version", "model", "model_path", "fingerprint", "towers",
                          "location", "roots", "exclude", "list_id"})
    fields.erase(key);
  settings.options = std::move(fields);
  if (settings.format_version == 1) {
    upgrade_options(settings.options);
    return settings;
  }
  const auto is_object = [](const Json& tower) { return tower.is_object(); };
  if (settings.format_version < 1 || !std::ranges::all_of(settings.towers, is_object)) return {};
  return settings;
} catch (const Json::exception&) {
  return std::nullopt;
}

std::optional<JobSettings> JobSettings::read(const fs::path& folder) {
  const fs::path path = folder / kName;
  if (is_gone(path.string())) return std::nullopt;
  return from_json(parse_object(read_file(path)), folder);
}

Json JobSettings::to_json() const {
  Json fields{{"format_version", format_version}, {"model", model}};
  if (!model_path.empty()) fields["model_path"] = path_json(model_path);
  fields["fingerprint"] = fingerprint;
  fields.update(options);
  fields["location"] = path_json(location);
  fields["roots"] = Json::array();
  for (const std::string& root : roots) fields["roots"].push_back(path_json(root));
  fields["exclude"] = Json::array();
  for (const std::string& pattern : exclude) fields["exclude"].push_back(path_json(pattern));
  if (!list_id.empty()) fields["list_id"] = list_id;
  fields["towers"] = towers;
  return fields;
}

void JobSettings::write(const fs::path& folder) const {
  const fs::path path = folder / kName;
  const std::string text = to_json().dump(1, ' ', false, Json::error_handler_t::replace) + '\n';
  if (!is_gone(path.string()) && read_file(path) == text) return;
  Draft draft(path, "job");
  draft.write(text);
  draft.commit();
}

std::string difference_of_models(const JobSettings& stored, const Model& model,
                                 std::span<const Kind> kinds) {
  if (stored.format_version == 1) {
    // A list that has lost its first line has only a fingerprint, which may be of either format.
    return stored.fingerprint == to_hex(model.fingerprint()) ||
                   has_format_1_fingerprint(model, stored.fingerprint, stored.towers)
               ? ""
               : "its weights or settings differ";
  }
  for (const Kind kind : kinds) {
    if (!stored.towers.contains(name_of(kind))) continue;
    if (model.family(kind).empty())
      return fmt::format("this model has no encoder for inputs of the kind '{}'", name_of(kind));
    std::string difference =
        difference_of_towers(stored.towers[name_of(kind)], model.identity(kind), kind);
    if (!difference.empty()) return difference;
  }
  return "";
}

std::string difference_of_options(const Json& stored, const Json& current, const Json& defaults) {
  for (const auto& [key, value] : current.items()) {
    const Json before = stored.value(key, defaults.value(key, value));
    const auto text_of = [](const Json& option) {
      return option == 0 ? "not given" : to_text(option);
    };
    if (before != value)
      return fmt::format("{} was {}, and is now {}", key, text_of(before), text_of(value));
  }
  return "";
}

}  // namespace percepta::store

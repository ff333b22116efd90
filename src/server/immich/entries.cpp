#include "server/immich/entries.h"

#include <fmt/format.h>

#include <algorithm>

#include "server/json_body.h"
#include "server/message.h"

namespace percepta::server {
namespace {

[[noreturn]] void refuse_entries() {
  throw Refusal(kUnprocessable, R"(the field entries must be JSON such as {"clip": {"visual": )"
                                R"({"modelName": "ViT-B-32__openai"}}})");
}

/// Entries have a task, then a type, and then a model.
bool is_well_formed(const Json& entries) {
  const auto has_only = [](const Json& object, const auto& is_valid) {
    return object.is_object() && !object.empty() && std::ranges::all_of(object, is_valid);
  };
  return has_only(entries, [&](const Json& types) {
    return has_only(types,
                    [](const Json& entry) { return member(entry, "modelName").is_string(); });
  });
}

/// Immich reduces a name in the same way before it looks for the model.
std::string reduced(std::string name) {
  name.erase(0, name.rfind('/') + 1);
  std::ranges::replace_if(name, [](char c) { return c == ':' || c == '\\'; }, '_');
  std::erase(name, '.');
  return name;
}

bool is_ours(const std::string& model) {
  for (size_t i = 0; percepta_immich_model(i) != nullptr; ++i) {
    if (model == percepta_immich_model(i)) return true;
  }
  return false;
}

}  // namespace

Entries Entries::parse(std::string_view text) {
  constexpr size_t kMostBytes = 1U << 16U;
  constexpr size_t kLongestShown = 64;
  Json entries;
  try {
    if (text.size() <= kMostBytes) entries = parse_body(text);
  } catch (const Refusal&) {
    refuse_entries();
  }
  if (!is_well_formed(entries)) refuse_entries();
  const Json& clip = member(entries, "clip");
  if (entries.size() > 1 || clip.size() != 1 ||
      (!clip.contains("visual") && !clip.contains("textual")))
    return {.lack = "Percepta serves only smart search, and not faces or OCR"};
  const std::string model = reduced(clip.front()["modelName"]);
  if (!is_ours(model)) {
    return {.lack = fmt::format("Percepta runs Immich's CLIP and SigLIP ViTs, and not {}",
                                model.substr(0, kLongestShown))};
  }
  return {clip.contains("visual") ? PERCEPTA_PICTURE : PERCEPTA_TEXT, model};
}

}  // namespace percepta::server

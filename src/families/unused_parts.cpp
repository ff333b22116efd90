#include "families/unused_parts.h"

#include <fmt/ranges.h>

#include <algorithm>

namespace percepta::families {
namespace {

/// PyTorch saves these beside the weights. They hold nothing that was learned.
constexpr std::array<std::string_view, 3> kBuffers{"position_ids", "inv_freq",
                                                   "num_batches_tracked"};

/// The ends of keys that only repeat what the tensors or the projector's type say.
constexpr std::array<std::string_view, 6> kDescriptive{
    "_encoder",       "_projector",           "has_qwen2vl_merger",
    "projector_type", ".feed_forward_length", ".projection_dim"};

bool ends_in(std::string_view name, std::span<const std::string_view> endings) {
  return std::ranges::any_of(endings, [&](std::string_view end) { return name.ends_with(end); });
}

std::optional<TowerKind> owner_in_gguf(std::string_view tensor) {
  std::optional<TowerKind> owner;
  size_t longest = 0;
  for (const TowerKindInfo& info : kTowerKinds) {
    for (const std::string_view prefix : info.prefixes) {
      if (prefix.size() <= longest || !tensor.starts_with(prefix)) continue;
      owner = info.kind;
      longest = prefix.size();
    }
  }
  return owner;
}

std::vector<std::string> unread_tensors(const Source& source, std::span<const Source> all) {
  std::vector<std::string> names = source.model.tensor_names();
  std::erase_if(names, [&](const std::string& name) {
    const bool is_claimed = source.is_gguf() ? owner_in_gguf(name) == source.kind
                                             : source.weights.has_read_beside(name);
    return !is_claimed || ends_in(name, kBuffers) ||
           std::ranges::any_of(all,
                               [&](const Source& any) { return any.weights.accounts_for(name); });
  });
  return names;
}

bool is_of_a_tower(std::string_view key) {
  constexpr std::array kSections{"clip.vision.", "clip.audio.", "clip.text.", "clip.gen."};
  return std::ranges::any_of(kSections, [&](const char* start) { return key.starts_with(start); });
}

std::vector<std::string> unread_gguf_keys(const Source& source, bool is_first) {
  const Settings& settings = source.settings;
  const std::string own = fmt::format("clip.{}.", info_of(source.kind).name);
  for (const char* flag : {"clip.use_gelu", "clip.use_silu"}) settings.assume(flag, "false");
  std::vector<std::string> keys = settings.unread_keys();
  std::erase_if(keys, [&](const std::string& key) {
    const bool is_general = key.starts_with("clip.") && !is_of_a_tower(key);
    return !(key.starts_with(own) || (is_general && is_first)) || ends_in(key, kDescriptive);
  });
  return keys;
}

/// A checkpoint's files have many keys that only training reads, so of those only the steps of
/// preprocessing are judged, each against the value that leaves it out.
std::vector<std::string> unread_keys(const Source& source, bool is_first) {
  using Step = std::pair<const char*, const char*>;
  constexpr std::array<Step, 8> kSteps{{{"do_normalize", "false"},
                                        {"do_center_crop", "false"},
                                        {"do_flip_channel_order", "false"},
                                        {"do_thumbnail", "false"},
                                        {"do_align_long_axis", "false"},
                                        {"rescale_offset", "false"},
                                        {"dither", "0"},
                                        {"padding_value", "0"}}};
  std::vector<std::string> keys;
  if (source.is_gguf()) keys = unread_gguf_keys(source, is_first);
  if (const std::optional<Settings>& processor = source.processor_as_read()) {
    // Where one file serves both towers, all but the last two are the pictures'.
    const bool skips_pictures =
        source.kind == TowerKind::kAudio && processor->has("image_processor_type");
    for (const auto& [key, absent] : std::span(kSteps).last(skips_pictures ? 2 : kSteps.size())) {
      processor->assume(key, absent);
      if (processor->is_unread(key)) keys.emplace_back(key);
    }
  }
  return keys;
}

}  // namespace

std::string unused_parts_of(const Source& source, std::span<const Source> all, bool is_first) {
  constexpr size_t kMostNamed = 6;
  std::vector<std::string> phrases;
  const auto add = [&](std::string_view noun, const std::vector<std::string>& names) {
    if (names.empty()) return;
    phrases.push_back(fmt::format("its {}{} {}", noun, names.size() > 1 ? "s" : "",
                                  nn::some_of(names, kMostNamed)));
  };
  add("tensor", unread_tensors(source, all));
  add("setting", unread_keys(source, is_first));
  return fmt::format("{}", fmt::join(phrases, " or "));
}

}  // namespace percepta::families

#include "runtime/identity.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "base/bytes.h"
#include "base/checksum.h"

namespace percepta::runtime {

using nlohmann::json;

uint64_t TowerIdentity::fingerprint() const {
  Checksum sum;
  sum.add(fmt::format("{} {:016x}", family, tensors));
  // Absent settings are left out, so that the sum stays when a family learns to look for another.
  const json read = json::parse(settings);
  for (const auto& [key, value] : read.items()) {
    if (!value.is_null()) sum.add(fmt::format(" {}={}", key, value.dump()));
  }
  return sum.value();
}

TowerIdentity identity_of(const families::Tower& tower, const InputOptions& options,
                          bool takes_video) {
  Checksum tensors;
  for (const auto& [name, binding] : output_of(tower, options).bindings) {
    tensors.add(fmt::format("{} {} {};", name, binding.tensor.type_name, binding.tensor.bytes()));
    binding.tensor.read_stored([&](std::string_view bytes) { tensors.add(bytes); });
  }
  for (const graph::Weight& row : tower.table_rows) tensors.add(as_chars(row->values()));
  json settings = json::parse(tower.settings_read);
  if (takes_video) settings.update(json::parse(tower.video_settings_read));
  return {tower.name, tensors.value(), settings.dump()};
}

}  // namespace percepta::runtime

#include "mtmd/settings.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>

#include "mtmd/report.h"

namespace percepta::mtmd::settings {
namespace {

std::string_view variable(const char* name, const char* otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : otherwise;
}

percepta_precision precision_asked() {
  const std::string_view wanted = variable("PERCEPTA_PRECISION", "auto");
  const auto all = precisions();
  const auto found =
      std::ranges::find_if(all, [&](const auto& each) { return each.first == wanted; });
  std::string names;
  for (const auto& [name, precision] : all) names += (names.empty() ? "" : ", ") + name;
  require(found != all.end(),
          fmt::format("PERCEPTA_PRECISION is '{}', but must be one of {}", wanted, names));
  return found->second;
}

int64_t cache_bytes_asked() {
  const std::string_view text = variable("PERCEPTA_CACHE_MB", "256");
  uint32_t megabytes = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), megabytes);
  require(error == std::errc() && end == text.end(),
          fmt::format("PERCEPTA_CACHE_MB is '{}', but must be a whole number", text));
  return int64_t{megabytes} * 1'000'000;
}

}  // namespace

Options options() {
  return {.precision = precision_asked(),
          .device = std::string(variable("PERCEPTA_DEVICE", "auto")),
          .log =
              [](percepta_log_level level, std::string_view message) {
                report(level == PERCEPTA_WARNING ? GGML_LOG_LEVEL_WARN : GGML_LOG_LEVEL_INFO,
                       message);
              },
          .cache_bytes = std::max<int64_t>(cache_bytes_asked(), 1)};
}

bool announces() { return variable("PERCEPTA_ANNOUNCE", "0") != "0"; }

}  // namespace percepta::mtmd::settings

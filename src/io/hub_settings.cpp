#include "io/hub_settings.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>

#include "base/file.h"

namespace percepta::io {
namespace {

namespace fs = std::filesystem;

std::string variable(const char* name, const std::string& fallback = "") {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : fallback;
}

/// A service's or a container's settings reach it with no shell to expand the tilde.
fs::path path_in(const char* name, const fs::path& fallback) {
  const std::string path = variable(name, fallback);
  return path == "~" || path.starts_with("~/") ? variable("HOME", ".") + path.substr(1) : path;
}

int seconds_in(const char* name) {
  return static_cast<int>(std::clamp<int64_t>(count_in(variable(name)).value_or(20), 1, 86400));
}

bool is_switched_on(const std::string& value) {
  constexpr std::array kYes{"1", "ON", "On", "on", "YES", "Yes", "yes", "TRUE", "True", "true"};
  return std::ranges::find(kYes, value) != kYes.end();
}

}  // namespace

std::string trimmed(std::string_view text, std::string_view junk) {
  const size_t first = text.find_first_not_of(junk);
  return first == std::string_view::npos
             ? ""
             : std::string(text.substr(first, text.find_last_not_of(junk) + 1 - first));
}

std::optional<int64_t> count_in(std::string_view text) {
  int64_t count = 0;
  const bool read =
      std::from_chars(text.data(), text.data() + text.size(), count).ec == std::errc();
  return read && count >= 0 ? std::optional(count) : std::nullopt;
}

HubSettings HubSettings::from_environment() {
  const fs::path home = path_in("HF_HOME", path_in("XDG_CACHE_HOME", "~/.cache") / "huggingface");
  const fs::path saved = path_in("HF_TOKEN_PATH", home / "token");
  std::error_code ignored;
  std::string token = variable("HF_TOKEN");
  if (token.empty() && fs::is_regular_file(saved, ignored)) token = read_file(saved);
  return {.endpoint = trimmed(variable("HF_ENDPOINT", "https://huggingface.co"), "/ "),
          .token = trimmed(token),
          .cache = path_in("HF_HUB_CACHE", path_in("HUGGINGFACE_HUB_CACHE", home / "hub")),
          .is_offline = is_switched_on(variable("HF_HUB_OFFLINE")),
          .question_seconds = seconds_in("HF_HUB_ETAG_TIMEOUT"),
          .download_seconds = seconds_in("HF_HUB_DOWNLOAD_TIMEOUT")};
}

}  // namespace percepta::io

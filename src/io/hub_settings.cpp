#include "io/hub_settings.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>

#include "base/file.h"
#include "base/text.h"

namespace percepta::io {
namespace {

namespace fs = std::filesystem;

/// A service's or a container's settings reach it with no shell to expand `~`, $NAME or ${NAME}.
fs::path path_in(const char* name, const fs::path& fallback) {
  constexpr std::string_view kLetters =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_";
  std::string path = environment_text(name, fallback);
  if (path == "~" || path.starts_with("~/")) path.replace(0, 1, environment_text("HOME", "."));
  for (size_t at = path.find('$'); at != std::string::npos; at = path.find('$', at)) {
    const size_t braces = path[at + 1] == '{' ? 1 : 0;
    const size_t first = at + 1 + braces;
    const size_t end = std::min(path.find_first_not_of(kLetters, first), path.size());
    const char* value = std::getenv(path.substr(first, end - first).c_str());
    if (value == nullptr || (braces > 0 && path[end] != '}')) {
      ++at;
    } else {
      path.replace(at, end + braces - at, value);
      at += std::string_view(value).size();
    }
  }
  return path;
}

int seconds_in(const char* name) {
  return static_cast<int>(
      std::clamp<int64_t>(count_in(environment_text(name)).value_or(20), 1, 86400));
}

bool is_switched_on(const char* name) {
  const std::string value = lower_case(environment_text(name));
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

std::string token_of(const fs::path& home) {
  if (is_switched_on("HF_HUB_DISABLE_IMPLICIT_TOKEN")) return "";
  const std::string token(
      trimmed(environment_text("HF_TOKEN", environment_text("HUGGING_FACE_HUB_TOKEN"))));
  const fs::path saved = path_in("HF_TOKEN_PATH", home / "token");
  std::error_code ignored;
  return token.empty() && fs::is_regular_file(saved, ignored)
             ? std::string(trimmed(read_file(saved)))
             : token;
}

}  // namespace

std::optional<int64_t> count_in(std::string_view text) {
  int64_t count = 0;
  const bool read =
      std::from_chars(text.data(), text.data() + text.size(), count).ec == std::errc();
  return read && count >= 0 ? std::optional(count) : std::nullopt;
}

HubSettings HubSettings::from_environment() {
  const fs::path home = path_in("HF_HOME", path_in("XDG_CACHE_HOME", "~/.cache") / "huggingface");
  const char* const offline =
      environment_text("HF_HUB_OFFLINE").empty() ? "TRANSFORMERS_OFFLINE" : "HF_HUB_OFFLINE";
  return {.endpoint =
              std::string(trimmed(environment_text("HF_ENDPOINT", "https://huggingface.co"), "/ ")),
          .token = token_of(home),
          .withholds_token = is_switched_on("HF_HUB_DISABLE_IMPLICIT_TOKEN"),
          .cache = path_in("HF_HUB_CACHE", path_in("HUGGINGFACE_HUB_CACHE", home / "hub")),
          .makes_links = !is_switched_on("HF_HUB_DISABLE_SYMLINKS"),
          .offline_variable = is_switched_on(offline) ? offline : "",
          .question_seconds = seconds_in("HF_HUB_ETAG_TIMEOUT"),
          .download_seconds = seconds_in("HF_HUB_DOWNLOAD_TIMEOUT")};
}

}  // namespace percepta::io

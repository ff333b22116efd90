#include "mtmd/settings.h"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cstdlib>

#include "base/text.h"
#include "mtmd/report.h"

namespace percepta::mtmd::settings {
namespace {

percepta_precision precision_asked() {
  const std::string wanted = environment_text("PERCEPTA_PRECISION", "auto");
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
  const std::string text = environment_text("PERCEPTA_CACHE_MB", "256");
  uint32_t megabytes = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), megabytes);
  require(error == std::errc() && end == text.data() + text.size(),
          fmt::format("PERCEPTA_CACHE_MB is '{}', but must be a whole number", text));
  return int64_t{megabytes} * 1'000'000;
}

int word_count = 0;
char** command_line = nullptr;

/// glibc hands the command line to a library's constructors.
[[gnu::constructor]] void note_command_line(int count, char** words) {
  word_count = count;
  command_line = words;
}

/// llama.cpp's programs pass on values of their own for some options, so only their command line
/// and their environment tell whether the user gave one.
bool is_from_user(std::string_view option, const char* its_variable) {
  if (!std::string_view(program_invocation_short_name).starts_with("llama")) return true;
  return std::getenv(its_variable) != nullptr ||
         std::any_of(command_line, command_line + word_count, [&](std::string word) {
           std::ranges::replace(word, '_', '-');
           return word == option;
         });
}

}  // namespace

Options options() {
  Options options{
      .precision = precision_asked(),
      .device = environment_text("PERCEPTA_DEVICE", "auto"),
      .log =
          [](percepta_log_level level, std::string_view message) {
            report(level == PERCEPTA_WARNING ? GGML_LOG_LEVEL_WARN : GGML_LOG_LEVEL_INFO, message);
          },
      .cache_bytes = std::max<int64_t>(cache_bytes_asked(), 1)};
  options.named = {{"split_sound", "true"},
                   {"background", environment_text("PERCEPTA_BACKGROUND", "auto")}};
  return options;
}

ggml_log_level level_of_news() {
  return environment_text("PERCEPTA_ANNOUNCE", "0") != "0" ? GGML_LOG_LEVEL_WARN
                                                           : GGML_LOG_LEVEL_INFO;
}

bool has_background() { return environment_text("PERCEPTA_BACKGROUND", "auto") != "auto"; }

bool is_chosen_frame_rate(float rate) {
  if (rate != kUsualFrameRate) return rate != kNoFrameRate;
  return is_from_user("--video-fps", "LLAMA_ARG_VIDEO_FPS");
}

bool is_chosen_token_limit(int limit) {
  return limit > 0 && is_from_user("--image-max-tokens", "LLAMA_ARG_IMAGE_MAX_TOKENS");
}

}  // namespace percepta::mtmd::settings

#include "mtmd/settings.h"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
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

bool is_llama_cpps_program = false;
bool has_frame_rate_option = false;

/// llama.cpp's programs pass a rate of 4 whether or not the user has, so only their command line
/// tells. glibc hands that to a library's constructors.
[[gnu::constructor]] void read_command_line(int count, char** words) {
  const std::vector<std::string_view> all(words, words + count);
  is_llama_cpps_program = std::string_view(program_invocation_short_name).starts_with("llama");
  has_frame_rate_option =
      std::ranges::count(all, "--video-fps") + std::ranges::count(all, "--video_fps") > 0;
}

}  // namespace

Options options() {
  Options options{
      .precision = precision_asked(),
      .device = std::string(variable("PERCEPTA_DEVICE", "auto")),
      .log =
          [](percepta_log_level level, std::string_view message) {
            report(level == PERCEPTA_WARNING ? GGML_LOG_LEVEL_WARN : GGML_LOG_LEVEL_INFO, message);
          },
      .cache_bytes = std::max<int64_t>(cache_bytes_asked(), 1)};
  options.named = {{"split_sound", "true"},
                   {"background", std::string(variable("PERCEPTA_BACKGROUND", "auto"))}};
  return options;
}

ggml_log_level level_of_news() {
  return variable("PERCEPTA_ANNOUNCE", "0") != "0" ? GGML_LOG_LEVEL_WARN : GGML_LOG_LEVEL_INFO;
}

bool has_background() { return variable("PERCEPTA_BACKGROUND", "auto") != "auto"; }

bool is_chosen_frame_rate(float rate) {
  if (rate != kUsualFrameRate) return rate != kNoFrameRate;
  return !is_llama_cpps_program || has_frame_rate_option ||
         std::getenv("LLAMA_ARG_VIDEO_FPS") != nullptr;
}

}  // namespace percepta::mtmd::settings

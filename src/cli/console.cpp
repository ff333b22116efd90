#include "cli/console.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <mutex>

#include "base/stopwatch.h"

namespace percepta::cli {
namespace {

bool is_terminal() { return ::isatty(STDERR_FILENO) != 0; }

// Threads that read ahead may have warnings.
std::recursive_mutex mutex;
std::string shown_bar;
Stopwatch since_progress_line;

bool show_download(std::string_view file, int64_t done, int64_t total) {
  static std::string announced;
  constexpr int64_t kWorthShowing = 1'000'000;
  if (total < kWorthShowing) return true;
  const std::string label =
      fmt::format("downloading {} ({} MB)", printable(file), total / kWorthShowing);
  if (!is_terminal() && announced != label) fmt::print(stderr, "percepta: {}\n", announced = label);
  show_progress(label, static_cast<double>(done) / static_cast<double>(total));
  return true;
}

}  // namespace

void print_json(const Json& value) { fmt::print("{}\n", to_text(value)); }

std::string printable(std::string_view text) {
  std::string result(text);
  std::ranges::replace_if(result, [](unsigned char c) { return c < ' ' || c == 0x7F; }, '?');
  return result;
}

void print_error(std::string_view message) {
  const std::scoped_lock lock(mutex);
  clear_progress();
  fmt::print(stderr, "percepta: {}\n", printable(message));
}

void print_log(percepta_log_level level, std::string_view message) {
  print_error(fmt::format("{}{}", level == PERCEPTA_WARNING ? "warning: " : "", message));
}

void show_progress(std::string_view label, double done) {
  constexpr int kWidth = 24;
  constexpr double kSecondsBetweenLines = 10;
  const std::scoped_lock lock(mutex);
  if (is_terminal()) {
    const std::string bar =
        fmt::format("[{:<{}}] {:3.0f}% {}", std::string(static_cast<size_t>(done * kWidth), '#'),
                    kWidth, 100 * done, label);
    if (bar != shown_bar) fmt::print(stderr, "\r{}\033[K", shown_bar = bar);
  } else if (since_progress_line.seconds() >= kSecondsBetweenLines) {
    since_progress_line = {};
    fmt::print(stderr, "percepta: {:.0f}% done: {}\n", 100 * done, label);
  }
}

Hooks with_progress(std::string label) {
  return {.progress = [label = std::move(label)](double done) {
    show_progress(label, done);
    return true;
  }};
}

void clear_progress() {
  const std::scoped_lock lock(mutex);
  if (!std::exchange(shown_bar, "").empty()) fmt::print(stderr, "\r\033[K");
}

Options with_console(Options options) {
  options.download = show_download;
  options.log = print_log;
  return options;
}

Encoder open_encoder(const Arguments& arguments) {
  Encoder encoder(arguments.model, with_console(arguments.options));
  clear_progress();
  return encoder;
}

Plan plan_input(const Encoder& encoder, const std::string& input) {
  return encoder.plan_file(input == "-" ? "/dev/stdin" : input);
}

std::optional<Plan> plan_given(const Encoder& encoder, const Arguments& arguments) {
  if (!arguments.texts.empty()) return encoder.plan_text(arguments.texts.front());
  if (!arguments.inputs.empty()) return plan_input(encoder, arguments.inputs.front());
  return std::nullopt;
}

}  // namespace percepta::cli

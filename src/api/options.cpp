#include "api/options.h"

#include "base/parallel.h"

namespace percepta::api {
namespace {

using backends::Precision;

/// Nothing for zero, which asks for the default.
template <class T>
std::optional<T> given(T value, std::string_view name, std::type_identity_t<T> highest) {
  if (!(value >= 0 && value <= highest))
    fail(Fault::kArgument, "{} is {}, but must be between 0 and {}", name, value, highest);
  return value > 0 ? std::optional(value) : std::nullopt;
}

std::optional<Precision> precision_of(percepta_precision precision) {
  const std::optional<int> index = given<int>(precision, "precision", graph::kPrecisions.size());
  return index ? std::optional(static_cast<Precision>(*index)) : std::nullopt;
}

}  // namespace

runtime::Options runtime_options_of(const percepta_options& options) {
  runtime::Options result{.precision = precision_of(options.precision)};
  if (options.device != nullptr) result.device = options.device;
  result.threads = given(options.threads, "threads", 1024).value_or(default_thread_count());
  result.memory_budget = given(options.memory_budget, "memory_budget", int64_t{1} << 50);
  result.cache_bytes = given(options.cache_bytes, "cache_bytes", int64_t{1} << 50).value_or(0);
  result.max_rows = given(options.max_rows, "max_rows", int64_t{1} << 30).value_or(result.max_rows);
  if (options.log != nullptr) {
    result.log = [log = options.log, user = options.user](LogLevel level,
                                                          const std::string& message) {
      log(level == LogLevel::kInfo ? PERCEPTA_INFO : PERCEPTA_WARNING, message.c_str(), user);
    };
  }
  return result;
}

runtime::Choices choices_of(const percepta_input_options& options) {
  constexpr int kMostTokens = 1 << 20;
  if (options.max_tokens > 0 && options.min_tokens > options.max_tokens) {
    fail(Fault::kArgument, "min_tokens, {}, is above max_tokens, {}", options.min_tokens,
         options.max_tokens);
  }
  return {.tokens = {given(options.min_tokens, "min_tokens", kMostTokens),
                     given(options.max_tokens, "max_tokens", kMostTokens)},
          .pools = options.pool != 0,
          .sampling = {given(options.fps, "fps", 1000),
                       given(options.max_frames, "max_frames", kMostTokens)},
          .track = static_cast<runtime::Track>(
              given<int>(options.track, "track", PERCEPTA_TRACK_SOUND).value_or(0)),
          .normalizes = options.normalize != 0};
}

frontends::Intake intake_of(const percepta_options& options) {
  frontends::Intake intake;
  intake.max_pixels =
      given(options.max_pixels, "max_pixels", media::kMaxPixels).value_or(intake.max_pixels);
  intake.max_seconds = given(options.max_seconds, "max_seconds", 1e6).value_or(intake.max_seconds);
  if (options.background != nullptr)
    std::copy_n(options.background, kRgb, intake.background.begin());
  intake.reduces = options.reduced_decoding != 0;
  return intake;
}

formats::MetadataLimit metadata_limit_of(const percepta_options& options) {
  return {given(options.max_metadata_bytes, "max_metadata_bytes", int64_t{1} << 40)
              .value_or(formats::MetadataLimit().bytes)};
}

io::DownloadObserver observer_of(const percepta_options& options) {
  return [download = options.download, user = options.user](const std::string& file, int64_t done,
                                                            int64_t total) {
    if (download != nullptr && download(file.c_str(), done, total, user) != 0)
      fail(Fault::kCancelled, "{}: the download was cancelled; it will resume where it stopped",
           file);
  };
}

}  // namespace percepta::api

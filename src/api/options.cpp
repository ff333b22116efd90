#include "api/options.h"

#include "api/guard.h"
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

Log log_of(void (*log)(percepta_log_level, const char*, void*), void* user) {
  return [=](LogLevel level, const std::string& message) {
    if (log != nullptr)
      log(level == LogLevel::kInfo ? PERCEPTA_INFO : PERCEPTA_WARNING, message.c_str(), user);
  };
}

runtime::Options runtime_options_of(const percepta_options& options) {
  runtime::Options result{.precision = precision_of(options.precision)};
  if (options.device != nullptr) result.device = options.device;
  result.threads = given(options.threads, "threads", 1024).value_or(default_thread_count());
  result.memory_budget = given(options.memory_budget, "memory_budget", int64_t{1} << 50);
  result.cache_bytes = given(options.cache_bytes, "cache_bytes", int64_t{1} << 50).value_or(0);
  result.max_rows = given(options.max_rows, "max_rows", int64_t{1} << 30).value_or(result.max_rows);
  result.allows_unused = options.allow_unused != 0;
  result.logs_input_warnings = options.quiet_inputs == 0;
  result.log = log_of(options.log, options.user);
  return result;
}

runtime::InputOptions with_fields(runtime::InputOptions options,
                                  const percepta_input_options& fields) {
  const auto set = [&](std::string_view name, auto value) {
    options.set(name, fmt::format("{}", value));
  };
  set("min_tokens", fields.min_tokens);
  set("max_tokens", fields.max_tokens);
  set("pool", fields.pool != 0);
  set("normalize", fields.normalize != 0);
  set("fps", fields.fps);
  set("max_frames", fields.max_frames);
  options.track = static_cast<runtime::Track>(
      given<int>(fields.track, "track", PERCEPTA_TRACK_SOUND).value_or(0));
  return options;
}

runtime::InputOptions with_named(runtime::InputOptions options, const percepta_named_option* named,
                                 size_t count) {
  for (size_t i = 0; i < count; ++i) {
    const auto [name, value] = required(named, "named options")[i];
    options.set(required(name, "name"), required(value, "value"));
  }
  return options;
}

runtime::InputOptions input_options_of(const percepta_options& options) {
  runtime::InputOptions result =
      with_fields({.reduced_decoding = options.reduced_decoding != 0},
                  {0, options.min_tokens, options.max_tokens, options.pool, options.fps,
                   options.max_frames, options.track, options.normalize});
  if (const uint8_t* rgb = options.background)
    result.background = media::Background{{rgb[0], rgb[1], rgb[2]}};
  return with_named(result, options.named, options.named_count);
}

frontends::InputLimits input_limits_of(const percepta_options& options) {
  frontends::InputLimits limits;
  limits.max_pixels =
      given(options.max_pixels, "max_pixels", media::kMaxPixels).value_or(limits.max_pixels);
  limits.max_seconds = given(options.max_seconds, "max_seconds", 1e6).value_or(limits.max_seconds);
  limits.max_read_seconds = given(options.max_read_seconds, "max_read_seconds", 1e6);
  return limits;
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

// Checks a caller's options, and divides them among the layers.
#pragma once

#include "api/handles.h"
#include "io/hub.h"

namespace percepta::api {

/// The callback may be null.
Log log_of(void (*log)(percepta_log_level, const char*, void*), void* user);
runtime::Options runtime_options_of(const percepta_options& options);
runtime::InputOptions input_options_of(const percepta_options& options);
/// These two return `options` with some of them replaced.
runtime::InputOptions with_fields(runtime::InputOptions options,
                                  const percepta_input_options& fields);
runtime::InputOptions with_named(runtime::InputOptions options, const percepta_named_option* named,
                                 size_t count);
frontends::InputLimits input_limits_of(const percepta_options& options);
formats::MetadataLimit metadata_limit_of(const percepta_options& options);
io::DownloadObserver observer_of(const percepta_options& options);

}  // namespace percepta::api

// Checks a caller's options, and divides them among the layers.
#pragma once

#include "api/handles.h"
#include "io/hub.h"

namespace percepta::api {

runtime::Options runtime_options_of(const percepta_options& options);
runtime::Choices choices_of(const percepta_input_options& options);
frontends::Intake intake_of(const percepta_options& options);
formats::MetadataLimit metadata_limit_of(const percepta_options& options);
io::DownloadObserver observer_of(const percepta_options& options);

}  // namespace percepta::api

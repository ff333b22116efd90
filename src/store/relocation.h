// A library that was moved or copied together with its index is found beside that index.
#pragma once

#include "store/manifest.h"
#include "store/settings.h"

namespace percepta::store {

/// The folder that holds a job or its array, as a job's `location` records it.
std::string location_of(const fs::path& job_or_array);

/// Where an input lies now if it came along from one location to another.
std::string path_beside(const std::string& input, const std::string& from, const std::string& to);

/// For a reader: that path if a file of the stored size is there, and otherwise the stored path.
std::string locate_input(const std::string& input, std::string_view size, const std::string& from,
                         const std::string& to);

/// For a run: renames the entries of each folder that came along to `location`, which a sample of
/// its files' content decides. The settings get the new location and roots.
void relocate(Manifest& manifest, JobSettings& settings, const std::string& location);

}  // namespace percepta::store

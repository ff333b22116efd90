#pragma once

#include <filesystem>
#include <optional>

namespace percepta::os {

/// The tightest CPU quota of this process's control groups, in whole CPUs. `root` holds `proc`
/// and `sys`.
std::optional<int> cpu_quota(const std::filesystem::path& root = "/");

}  // namespace percepta::os

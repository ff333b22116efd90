#pragma once

#include <functional>
#include <string>

namespace percepta {

enum class LogLevel { kInfo, kWarning };

/// Where the library's remarks go, since it never prints.
using Log = std::function<void(LogLevel, const std::string&)>;

}  // namespace percepta

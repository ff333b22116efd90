// The examples with which `--help` opens.
#pragma once

#include <string_view>

namespace percepta::cli {

/// Returns indented lines that call the subcommand, or the whole program if it is "percepta".
std::string_view examples_of(std::string_view command);

}  // namespace percepta::cli

// The options of each subcommand. Parsing stores their values in `arguments`.
#pragma once

#include <CLI/CLI.hpp>

#include "cli/commands.h"

namespace percepta::cli {

void add_json_option(CLI::App& command, Arguments& arguments, const char* help);
void add_encode_options(CLI::App& command, Arguments& arguments);
void add_search_options(CLI::App& command, Arguments& arguments);
void add_duplicates_options(CLI::App& command, Arguments& arguments);
void add_serve_options(CLI::App& command, Arguments& arguments);
void add_with_options(CLI::App& command, Arguments& arguments);
void add_inspect_options(CLI::App& command, Arguments& arguments);
void add_bench_options(CLI::App& command, Arguments& arguments);
void add_check_options(CLI::App& command, Arguments& arguments);
void add_convert_options(CLI::App& command, Arguments& arguments, bool needs_type);

}  // namespace percepta::cli

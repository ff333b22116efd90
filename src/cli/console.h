// Results go to standard output; progress, warnings and errors to standard error.
#pragma once

#include <string>
#include <string_view>

#include "cli/commands.h"
#include "describe/json.h"

namespace percepta::cli {

using namespace describe;  // NOLINT(google-build-using-namespace): every command prints JSON.

void print_json(const Json& value);

/// Such as "1 input" or "2 inputs".
std::string counted(int64_t count, std::string_view noun);
/// Without the characters that would steer a terminal.
std::string printable(std::string_view text);
void print_error(std::string_view message);
void print_log(percepta_log_level level, std::string_view message);

/// Redraws a bar in place or, off a terminal, writes a line every ten seconds.
void show_progress(std::string_view label, double done);
Hooks with_progress(std::string label);
void clear_progress();

/// With downloads and warnings shown.
Options with_console(Options options);
Encoder open_encoder(const Arguments& arguments);
/// "-" is standard input.
Plan plan_input(const Encoder& encoder, const std::string& input);
/// Of a command that takes one file or one text. Nothing if it was given neither.
std::optional<Plan> plan_given(const Encoder& encoder, const Arguments& arguments);

}  // namespace percepta::cli

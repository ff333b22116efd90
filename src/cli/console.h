// Results go to standard output; progress, warnings and errors to standard error.
#pragma once

#include <string>
#include <string_view>

#include "base/text.h"
#include "cli/commands.h"
#include "describe/json.h"

namespace percepta::cli {

using namespace describe;  // NOLINT(google-build-using-namespace): every command prints JSON.

void print_json(const Json& value);

/// Returns the text without the characters that would steer a terminal.
std::string printable(std::string_view text);
void print_error(std::string_view message);
void print_log(percepta_log_level level, std::string_view message);

/// Redraws a bar in place or, off a terminal, writes a line every ten seconds.
void show_progress(std::string_view label, double done);
Hooks with_progress(std::string label);
void clear_progress();

/// Returns the options with callbacks that show downloads and warnings.
Options with_console(Options options);
Encoder open_encoder(const Arguments& arguments);
/// "-" is standard input.
Plan plan_input(const Encoder& encoder, const std::string& input);
/// Plans the one file or text of a command. Returns nothing if it was given neither.
std::optional<Plan> plan_given(const Encoder& encoder, const Arguments& arguments);

}  // namespace percepta::cli

// Where the rows of one input, or of some texts, go.
#pragma once

#include "cli/console.h"

namespace percepta::cli {

inline constexpr std::string_view kStandardOutput = "/dev/stdout";

bool names_folder(const std::string& output);
/// Refuses outputs that would overwrite an input or each other.
void protect_sources(const Arguments& arguments);
/// Refuses to replace a job's array with an output that is no job, and warns of an odd name.
void check_lone_output(const Arguments& arguments);

void save(const float* rows, int64_t count, int64_t width, const Arguments& arguments);
/// Null if the rows are not kept.
Json output_json(const std::string& output);
void print_summary(std::string_view input, const Plan& plan, double seconds);

}  // namespace percepta::cli

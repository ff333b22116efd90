// Encoders and plans in words and in JSON.
#pragma once

#include "cli/console.h"

namespace percepta::cli {

std::string_view name_of(percepta_role role);

/// The device, its kernels, the precision and the threads.
Json engine_json(const Encoder& encoder);
std::string engine_text(const Encoder& encoder);

Json tower_json(const percepta_tower_info& tower);
Json plan_json(const Plan& plan);
/// What `encode --json` says of an input, after the fields that `json` has.
Json result_json(Json json, const Plan& plan, const Encoder& encoder, const Rows* rows);
/// What a job's manifest keeps of it.
Json stored_json(const Plan& plan);

/// Such as "640 x 427 pixels, 4 x 3 tiles and an overview".
std::string input_text(const Plan& plan);
/// The first numbers, for a result that is not kept.
void print_first_row(const Rows& rows);

}  // namespace percepta::cli

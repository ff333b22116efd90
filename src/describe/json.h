// Encoders and plans in JSON, as both the command and the server report them.
#pragma once

#include <nlohmann/json.hpp>

#include "percepta/percepta.hpp"

namespace percepta::describe {

using Json = nlohmann::ordered_json;

/// Writes the value on one line, whatever bytes its strings hold.
std::string to_text(const Json& value);

std::string_view name_of(percepta_role role);

/// The device, its kernels, the precision and the threads.
Json engine_json(const Encoder& encoder);
Json tower_json(const percepta_tower_info& tower);
Json plan_json(const Plan& plan);
/// What `encode --json` says of an input, after the fields that `json` already has.
Json result_json(Json json, const Plan& plan, const Encoder& encoder, const Rows* rows);

}  // namespace percepta::describe

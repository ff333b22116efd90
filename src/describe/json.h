// Encoders and plans in JSON, as both the command and the server report them.
#pragma once

#include <nlohmann/json.hpp>

#include "percepta/store.hpp"

namespace percepta::describe {

using Json = nlohmann::ordered_json;

/// Writes the value on one line, whatever bytes its strings hold.
std::string to_text(const Json& value);

/// Puts `input` before the fields, with `input_bytes` if the path is not UTF-8.
Json with_input(const Json& fields, const std::string& path);

std::string_view name_of(percepta_role role);
std::string_view name_of(percepta_likeness likeness);

/// The device, its kernels, the precision and the threads.
Json engine_json(const Encoder& encoder);
Json tower_json(const percepta_tower_info& tower);
Json plan_json(const Plan& plan);
/// What `encode --json` says of an input, after the fields that `json` already has. `rows` are the
/// plan's, or null to leave their values out.
Json result_json(Json json, const Plan& plan, const Encoder& encoder, const float* rows);
/// `of_text` is the tower that encoded a query of words alone, whose scale gives the logit.
/// Otherwise it is null.
Json hit_json(const Hit& hit, const percepta_tower_info* of_text);
Json duplicates_json(const Duplicates& group);

}  // namespace percepta::describe

#include "describe/json.h"

namespace percepta::describe {
namespace {

Json piece_json(const percepta_piece& piece) {
  Json json{{"role", name_of(piece.role)},
            {"size", {piece.width, piece.height}},
            {"grid", {piece.grid_width, piece.grid_height}}};
  if (piece.role == PERCEPTA_ROLE_TILE) json["tile"] = {piece.tile_column, piece.tile_row};
  if (piece.role == PERCEPTA_ROLE_WINDOW) {
    json["seconds"] = {piece.left, piece.right};
  } else {
    json["region"] = {piece.left, piece.top, piece.right, piece.bottom};
  }
  if (piece.role == PERCEPTA_ROLE_FRAMES) json["time"] = piece.time;
  return json;
}

Json frames_json(const Plan& plan) {
  Json json{{"seconds", plan.info().seconds}, {"clip_frames", plan.info().clip_frames}};
  for (const auto [number, time] : plan.frames()) {
    json["frames"].push_back(number);
    json["times"].push_back(time);
  }
  return json;
}

Json pages_json(const Plan& plan) {
  Json json{{"document_pages", plan.info().document_pages}};
  for (const percepta_page& page : plan.pages()) {
    json["pages"].push_back({{"number", page.number},
                             {"size", {page.width, page.height}},
                             {"pieces", page.piece_count},
                             {"rows", page.rows}});
  }
  return json;
}

Json moment_json(const Moment& moment) {
  Json json{{"row", moment.row}, {"score", moment.score}};
  if (moment.time) json["time"] = *moment.time;
  if (moment.page > 0) json["page"] = moment.page;
  return json;
}

Json logit_json(const percepta_tower_info& tower) {
  if (tower.logit_scale == 0) return Json::object();
  return {{"logit_scale", tower.logit_scale}, {"logit_bias", tower.logit_bias}};
}

}  // namespace

std::string to_text(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Json with_input(const Json& fields, const std::string& path) {
  Json json{{"input", path}};
  if (to_text(path) != Json(path).dump(-1, ' ', false, Json::error_handler_t::ignore))
    json["input_bytes"] = std::vector<unsigned char>(path.begin(), path.end());
  json.update(fields);
  return json;
}

std::string_view name_of(percepta_role role) {
  return std::array{"whole", "tile", "overview", "window", "frames"}.at(role);
}

std::string_view name_of(percepta_likeness likeness) {
  return std::array{"equal", "near-equal", "similar"}.at(likeness);
}

Json engine_json(const Encoder& encoder) {
  const percepta_encoder_info& info = encoder.info();
  return {{"device", info.device},
          {"kernels", info.kernels},
          {"precision", percepta_precision_name(info.precision)},
          {"threads", info.threads}};
}

Json tower_json(const percepta_tower_info& tower) {
  Json json{
      {"family", tower.family},
      {"parameters", tower.parameters},
      {"weight_bytes", tower.weight_bytes},
      {"width", tower.width},
      {"placeholder", tower.placeholder},
      {"positions", std::array{"consecutive", "mrope", "shared", "xdrope"}.at(tower.positions)},
      {"non_causal", tower.non_causal != 0},
      {"cross_attention", tower.cross_attention != 0},
      {"added_to_tokens", tower.added_to_tokens != 0},
      {"deepstack", tower.deepstack}};
  if (tower.context_length > 0) json["context_length"] = tower.context_length;
  json.update(logit_json(tower));
  return json;
}

Json plan_json(const Plan& plan) {
  const percepta_plan_info& info = plan.info();
  Json json{{"family", info.tower->family},
            {"rows", info.rows},
            {"width", info.width},
            {"padding_rows", info.padding_rows},
            {"position_count", info.position_count},
            {"marker_position", info.marker_position}};
  if (info.seconds > 0) json["seconds"] = info.seconds;
  if (info.picture_width > 0) {
    json["size"] = {info.picture_width, info.picture_height};
    json["tiles"] = {info.tile_columns, info.tile_rows};
  }
  if (info.modality == PERCEPTA_VIDEO) json.update(frames_json(plan));
  if (info.page_count > 0) json.update(pages_json(plan));
  if (info.modality == PERCEPTA_TEXT) json["tokens"] = plan.tokens();
  json.update(logit_json(*info.tower));
  json["working_bytes"] = info.working_bytes;
  json["flops"] = info.flops;
  json["preparing_flops"] = info.preparing_flops;
  for (const percepta_piece& piece : plan.pieces()) json["pieces"].push_back(piece_json(piece));
  for (const percepta_part& part : plan.parts())
    json["prompt"].push_back({{"text", part.text}, {"rows", part.rows}});
  return json;
}

Json result_json(Json json, const Plan& plan, const Encoder& encoder, const float* rows) {
  json.update(plan_json(plan));
  json.update(engine_json(encoder));
  const percepta_plan_info& info = plan.info();
  for (int64_t row = 0; rows != nullptr && row < info.rows; ++row)
    json["values"].push_back(std::vector(rows + row * info.width, rows + (row + 1) * info.width));
  return json;
}

Json hit_json(const Hit& hit, const percepta_tower_info* of_text) {
  Json json = with_input(moment_json(hit), hit.input);
  json["kind"] = hit.kind;
  if (!hit.date.empty()) json["date"] = hit.date;
  if (hit.bytes >= 0) json["bytes"] = hit.bytes;
  if (of_text != nullptr && of_text->logit_scale != 0)
    json["logit"] = of_text->logit_scale * hit.score + of_text->logit_bias;
  if (hit.kind == "picture") return json;
  for (const Moment& moment : hit.moments) json["moments"].push_back(moment_json(moment));
  return json;
}

Json duplicates_json(const Duplicates& group) {
  Json json{{"likeness", name_of(group.likeness)}};
  for (const Hit& file : group.files) {
    Json& fields = json["files"].emplace_back(hit_json(file, nullptr));
    fields.erase("moments");
    fields["sha256"] = file.sha256;
  }
  return json;
}

}  // namespace percepta::describe

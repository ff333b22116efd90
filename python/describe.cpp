// Towers and plans as dictionaries, whose keys are the fields of the package's classes.
#include "model.h"

namespace percepta::python {
namespace {

nb::dict describe_tower(const percepta_tower_info& tower) {
  nb::dict fields;
  fields["family"] = tower.family;
  fields["parameters"] = tower.parameters;
  fields["width"] = tower.width;
  fields["placeholder"] = tower.placeholder;
  fields["positions"] = std::array{"consecutive", "mrope", "shared", "xdrope"}.at(tower.positions);
  fields["non_causal"] = tower.non_causal != 0;
  fields["cross_attention"] = tower.cross_attention != 0;
  fields["deepstack"] = tower.deepstack;
  fields["weight_bytes"] = tower.weight_bytes;
  fields["sample_rate"] = tower.sample_rate;
  fields["added_to_tokens"] = tower.added_to_tokens != 0;
  fields["context_length"] = tower.context_length;
  fields["logit_scale"] = tower.logit_scale;
  fields["logit_bias"] = tower.logit_bias;
  fields["pooled"] = tower.is_pooled != 0;
  return fields;
}

nb::dict describe_part(const percepta_part& part) {
  nb::dict fields;
  fields["text"] = part.text;
  fields["first_row"] = part.first_row;
  fields["rows"] = part.rows;
  return fields;
}

nb::dict describe_piece(const percepta_piece& piece) {
  nb::dict fields;
  fields["role"] = std::array{"whole", "tile", "overview", "window", "frames"}.at(piece.role);
  fields["size"] = nb::make_tuple(piece.width, piece.height);
  fields["grid"] = nb::make_tuple(piece.grid_width, piece.grid_height);
  fields["tile"] = nb::make_tuple(piece.tile_column, piece.tile_row);
  fields["region"] = nb::make_tuple(piece.left, piece.top, piece.right, piece.bottom);
  fields["time"] = piece.time;
  return fields;
}

nb::dict describe_page(const percepta_page& page) {
  nb::dict fields;
  fields["number"] = page.number;
  fields["size"] = nb::make_tuple(page.width, page.height);
  fields["first_piece"] = page.first_piece;
  fields["pieces"] = page.piece_count;
  fields["first_row"] = page.first_row;
  fields["rows"] = page.rows;
  return fields;
}

template <class Items, class Describe>
nb::tuple tuple_of(const Items& items, const Describe& describe) {
  nb::list all;
  for (const auto& item : items) all.append(describe(item));
  return nb::tuple(all);
}

}  // namespace

nb::list describe_options() {
  nb::list all;
  for (const auto& [name, type, help, choices] : input_options()) {
    nb::dict fields;
    fields["name"] = name;
    fields["type"] = std::array{"flag", "integer", "number", "choice", "colour", "text"}.at(type);
    fields["help"] = help;
    fields["choices"] = choices;
    all.append(fields);
  }
  return all;
}

nb::dict describe_encoder(const Encoder& encoder) {
  const percepta_encoder_info& info = encoder.info();
  nb::dict towers;
  for (const auto& [name, modality] : modalities()) {
    if (const percepta_tower_info* tower = encoder.tower(modality))
      towers[name.c_str()] = describe_tower(*tower);
  }
  nb::dict fields;
  fields["device"] = info.device;
  fields["kernels"] = info.kernels;
  fields["threads"] = info.threads;
  fields["precision"] = percepta_precision_name(info.precision);
  fields["towers"] = towers;
  return fields;
}

nb::dict describe_plan(const Plan& plan) {
  const percepta_plan_info& info = plan.info();
  const std::vector<int32_t> positions = plan.positions();
  nb::dict fields;
  fields["tower"] = describe_tower(*info.tower);
  fields["parts"] = tuple_of(plan.parts(), describe_part);
  fields["pieces"] = tuple_of(plan.pieces(), describe_piece);
  fields["positions"] = nb::bytes(positions.data(), positions.size() * sizeof(int32_t));
  fields["position_count"] = info.position_count;
  const auto [time, line, column] = info.marker_position;
  fields["marker_position"] = nb::make_tuple(time, line, column);
  fields["padding_rows"] = info.padding_rows;
  fields["working_bytes"] = info.working_bytes;
  fields["flops"] = info.flops;
  fields["preparing_flops"] = info.preparing_flops;
  if (info.picture_width > 0)
    fields["size"] = nb::make_tuple(info.picture_width, info.picture_height);
  fields["tiles"] = nb::make_tuple(info.tile_columns, info.tile_rows);
  fields["seconds"] = info.seconds;
  fields["frames"] = tuple_of(plan.frames(), [](percepta_frame frame) { return frame.number; });
  fields["times"] = tuple_of(plan.frames(), [](percepta_frame frame) { return frame.time; });
  fields["pages"] = tuple_of(plan.pages(), describe_page);
  fields["tokens"] = tuple_of(plan.tokens(), [](int32_t token) { return token; });
  return fields;
}

}  // namespace percepta::python

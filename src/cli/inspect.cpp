#include <fmt/ranges.h>

#include "cli/describe.h"

namespace percepta::cli {
namespace {

void print_field(std::string_view name, std::string_view value) {
  fmt::print("{:<9} {}\n", name, value);
}

double millions(int64_t count) { return static_cast<double>(count) / 1e6; }

void print_tower(std::string_view modality, const percepta_tower_info* tower) {
  if (tower == nullptr) return;
  print_field(modality, fmt::format("{}, {:.1f} M parameters in {:.0f} MB, rows of {}",
                                    tower->family, millions(tower->parameters),
                                    millions(tower->weight_bytes), tower->width));
  const auto remark = [](bool applies, std::string_view text) {
    if (applies) print_field("", text);
  };
  remark(tower->positions == PERCEPTA_POSITIONS_MROPE, "the rows take M-RoPE positions");
  remark(tower->positions == PERCEPTA_POSITIONS_XDROPE, "the rows take XD-RoPE positions");
  remark(tower->positions == PERCEPTA_POSITIONS_SHARED, "the rows of the grid share one position");
  remark(tower->non_causal != 0, "the rows are decoded without a causal mask");
  remark(tower->cross_attention != 0, "the rows are for cross-attention");
  remark(tower->added_to_tokens != 0, "each row is added to a token's embedding");
  remark(tower->deepstack > 0,
         fmt::format("each row ends in {} deepstack vectors", tower->deepstack));
  remark(tower->context_length > 0, fmt::format("it reads up to {} tokens", tower->context_length));
  remark(tower->logit_scale != 0, fmt::format("an image's logit is {:.3f} x its cosine {:+.3f}",
                                              tower->logit_scale, tower->logit_bias));
}

void print_plan(const std::string& input, const Plan& plan) {
  const percepta_plan_info& info = plan.info();
  print_field("input", fmt::format("{}: {}", printable(input), input_text(plan)));
  print_field("rows", fmt::format("{} x {}{}", info.rows, info.width,
                                  info.padding_rows > 0 ? fmt::format(", the last {} being padding",
                                                                      info.padding_rows)
                                                        : ""));
  print_field("cost", fmt::format("{:.1f} GFLOP, {:.0f} MB besides the weights", info.flops / 1e9,
                                  millions(info.working_bytes)));
  if (info.modality == PERCEPTA_TEXT)
    return print_field("tokens", fmt::format("{}", fmt::join(plan.tokens(), " ")));
  std::string_view label = "pieces";
  for (const percepta_piece& piece : plan.pieces()) {
    if (piece.role == PERCEPTA_ROLE_FRAMES) {
      std::string times;
      for (const percepta_frame& frame : plan.frames()) times += fmt::format("{:.2f} ", frame.time);
      print_field(
          label, fmt::format("{} of {} x {}, each a grid of {} x {}", info.piece_count, piece.width,
                             piece.height, piece.grid_width, piece.grid_height));
      print_field("frames", fmt::format("at {}s", times));
      break;
    }
    print_field(
        std::exchange(label, ""),
        piece.role == PERCEPTA_ROLE_WINDOW
            ? fmt::format("{:.2f} to {:.2f} s, {} rows", piece.left, piece.right, piece.grid_width)
            : fmt::format("{} of {} x {}, a grid of {} x {}", name_of(piece.role), piece.width,
                          piece.height, piece.grid_width, piece.grid_height));
  }
  label = "prompt";
  for (const percepta_part& part : plan.parts()) {
    if (*part.text != '\0') print_field(std::exchange(label, ""), to_text(part.text));
    if (part.rows > 0) print_field(std::exchange(label, ""), fmt::format("[{} rows]", part.rows));
  }
}

Json items_of(std::string_view list) {
  Json items = Json::array();
  while (!list.empty()) {
    const std::string_view item = list.substr(0, list.find(", "));
    items.push_back(item);
    list.remove_prefix(std::min(item.size() + 2, list.size()));
  }
  return items;
}

}  // namespace

int inspect(const Arguments& arguments) {
  Arguments without_weights = arguments;
  without_weights.options.headers_only = true;
  const Encoder encoder = open_encoder(without_weights);
  const std::optional<Plan> plan = plan_given(encoder, arguments);
  const std::vector<std::string>& given =
      arguments.texts.empty() ? arguments.inputs : arguments.texts;
  if (!arguments.json) {
    print_field("model", printable(arguments.model));
    print_tower("images", encoder.info().picture);
    if (encoder.info().video != nullptr) print_field("video", "by the image encoder");
    print_tower("audio", encoder.info().sound);
    print_tower("text", encoder.info().text);
    print_field("runs in", engine_text(encoder));
    if (plan) print_plan(given[0], *plan);
    return 0;
  }
  Json json{{"model", arguments.model}, {"family", nullptr}};
  for (const auto& [name, modality] : modalities()) {
    const percepta_tower_info* tower = encoder.tower(modality);
    json[name] = tower != nullptr ? tower_json(*tower) : nullptr;
    if (tower != nullptr && json["family"].is_null()) json["family"] = tower->family;
  }
  json.update(engine_json(encoder));
  if (plan) {
    json["input"] = given[0];
    json.update(plan_json(*plan));
  }
  print_json(json);
  return 0;
}

int list_devices(const Arguments& arguments) {
  Json json = Json::array();
  for (const auto [name, description] : devices()) {
    json.push_back({{"device", name}, {"description", description}});
    if (!arguments.json) fmt::print("{:<12} {}\n", name, printable(description));
  }
  if (arguments.json) print_json(json);
  return 0;
}

int list_families(const Arguments& arguments) {
  Json json = Json::array();
  percepta_modality modality = PERCEPTA_PICTURE;
  while (const char* name = percepta_family(json.size(), &modality)) {
    const std::string_view takes = percepta_modality_name(modality);
    const percepta_family_info* details = nullptr;
    check(percepta_family_details(json.size(), &details));
    const percepta_family_info& about = *details;
    json.push_back({{"family", name},
                    {"modality", takes},
                    {"takes_video", about.takes_video != 0},
                    {"models", items_of(about.models)},
                    {"projectors", items_of(about.projectors)},
                    {"reads_checkpoints", about.reads_checkpoints != 0},
                    {"trained_weights", items_of(about.trained_weights)}});
    if (arguments.json) continue;
    const bool has_gguf = *about.projectors != '\0';
    const char* formats = !has_gguf                      ? "checkpoint"
                          : about.reads_checkpoints != 0 ? "GGUF, checkpoint"
                                                         : "GGUF";
    const std::string_view input = modality == PERCEPTA_PICTURE ? "images"
                                   : modality == PERCEPTA_SOUND ? "audio"
                                                                : takes;
    fmt::print("{:<21} {:<8} {:<17} {}", name, input, formats, about.models);
    if (about.takes_video != 0) fmt::print(" (video too)");
    if (*about.trained_weights != '\0') fmt::print(" (checked on trained weights)");
    fmt::print("\n");
  }
  if (arguments.json) print_json(json);
  return 0;
}

}  // namespace percepta::cli

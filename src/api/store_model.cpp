#include "api/store_model.h"

#include "api/plan.h"

namespace percepta::api {
namespace {

using store::Json;

percepta_modality modality_of(store::Kind kind) { return static_cast<percepta_modality>(kind); }

Json options_json(const runtime::InputOptions& options) {
  Json fields = Json::object();
  for (const runtime::InputOption& option : runtime::input_options()) {
    const std::string text = option.text_in(options);
    const bool is_text = option.type == runtime::OptionType::kChoice ||
                         option.type == runtime::OptionType::kColour ||
                         option.type == runtime::OptionType::kText;
    fields[option.name] =
        is_text ? Json(text) : store::parse_object("{\"value\":" + text + '}')["value"];
  }
  return fields;
}

}  // namespace

Json PlanEncoding::description() const {
  const percepta_plan_info& info = plan_->info;
  Json fields{{"rows", info.rows}, {"width", info.width}};
  for (const percepta_part& part : plan_->parts)
    fields["prompt"].push_back({{"text", part.text}, {"rows", part.rows}});
  for (const percepta_piece& piece : plan_->pieces)
    fields["grids"].push_back({piece.grid_width, piece.grid_height});
  for (const percepta_page& page : plan_->planned.input->pages()) {
    fields["pages"].push_back(page.number);
    fields["page_rows"].push_back(page.rows);
  }
  if (info.modality == PERCEPTA_PICTURE) return fields;
  fields["seconds"] = info.seconds;
  if (info.modality == PERCEPTA_SOUND) {
    for (const percepta_piece& piece : plan_->pieces) {
      fields["windows"].push_back(
          {{"seconds", {piece.left, piece.right}}, {"rows", piece.grid_width}});
      if (plan_->planned.view->options().pool) fields["times"].push_back(piece.left);
    }
    return fields;
  }
  fields["clip_frames"] = info.clip_frames;
  for (const auto [number, time] : plan_->planned.input->frames()) {
    fields["frames"].push_back(number);
    fields["times"].push_back(time);
  }
  return fields;
}

void PlanEncoding::start() {
  rows_.resize(plan_->info.rows * plan_->info.width);
  ticket_.emplace(submit_for_job(*plan_, rows_));
}

runtime::Progress PlanEncoding::progress() const {
  return ticket_ ? ticket_->wait(std::chrono::milliseconds(0)) : runtime::Progress();
}

std::span<const float> PlanEncoding::rows(const std::function<void(double)>& tell) {
  constexpr std::chrono::milliseconds kBetweenReports(100);
  const runtime::Ticket& ticket = ticket_.value();
  for (runtime::Progress now; !(now = ticket.wait(kBetweenReports)).is_finished;) tell(now.done);
  ticket.require_success();
  return rows_;
}

std::string StoreModel::family(store::Kind kind) const {
  const percepta_tower_info* tower = view_->tower(modality_of(kind));
  return tower != nullptr ? tower->family : "";
}

Json StoreModel::identity(store::Kind kind) const {
  const runtime::TowerIdentity& identity = view_->identity(modality_of(kind));
  return {{"family", identity.family},
          {"tensors", store::to_hex(identity.tensors)},
          {"settings", store::parse_object(identity.settings)}};
}

Json StoreModel::options() const {
  Json fields{{"precision", percepta_precision_name(view_->info().precision)}};
  // A job records the background that is used, so that naming the model's own changes nothing.
  runtime::InputOptions options = view_->options();
  options.background = frontends::rendering_of(view_->encoder(), options).background;
  fields.update(options_json(options));
  return fields;
}

Json StoreModel::default_options() const {
  return options_json({.background = media::Background()});
}

std::string StoreModel::video_settings() const {
  return view_->require_tower(PERCEPTA_VIDEO).video->form().settings;
}

void StoreModel::read_tensors(store::Kind kind,
                              const std::function<void(std::string_view)>& take) const {
  for (const auto& [name, binding] :
       output_of(view_->require_tower(modality_of(kind)), view_->options()).bindings)
    binding.tensor.read_stored(take);
}

bool StoreModel::takes(const std::string& name, const Content& content) const {
  return with_input_name(
      name, [&] { return frontends::takes(view_->encoder(), view_->options(), content); });
}

std::unique_ptr<store::Encoding> StoreModel::plan(const std::string& name, Content content) const {
  return std::make_unique<PlanEncoding>(plan_content(view_, name, std::move(content)));
}

}  // namespace percepta::api

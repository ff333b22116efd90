#include "api/handles.h"

#include "families/text_family.h"

namespace percepta::api {

View::View(std::shared_ptr<const runtime::Encoder> encoder, const runtime::Choices& choices,
           const frontends::Intake& intake)
    : encoder_(std::move(encoder)),
      choices_(choices),
      intake_(intake),
      kernels_(encoder_->device().backend->kernels()) {
  encoder_->check(choices);
  for (const frontends::FrontEnd* front_end : frontends::front_ends()) {
    if (const families::Tower* tower = find_tower(*encoder_, *front_end))
      describe(*tower, front_end->modality);
  }
  info_ = {.picture = tower(PERCEPTA_PICTURE),
           .sound = tower(PERCEPTA_SOUND),
           .precision = static_cast<percepta_precision>(encoder_->device().backend->precision()),
           .device = encoder_->device().name.c_str(),
           .kernels = kernels_.c_str(),
           .threads = encoder_->options().threads,
           .video = tower(PERCEPTA_VIDEO),
           .text = tower(PERCEPTA_TEXT)};
}

void View::describe(const families::Tower& tower, percepta_modality modality) {
  const auto& [network, parameters, bindings] = output_of(tower, choices_);
  const families::Traits traits = network->traits();
  const families::LimitSupport limits = tower.family->traits().limits;  // For pooled rows too.
  const backends::Backend& backend = *encoder_->device().backend;
  const int64_t saved = backend.keeps_weights_compact() ? nn::bytes_saved_if_compact(bindings) : 0;
  const auto* audio = dynamic_cast<const families::AudioFamily*>(tower.family.get());
  const auto* text = dynamic_cast<const families::TextFamily*>(tower.family.get());
  const families::TextTraits of_text =
      text != nullptr ? text->text_traits() : families::TextTraits();
  const int64_t loaded = parameters - of_text.table_parameters;
  Description& description = towers_[modality];
  description.placeholder = traits.placeholder;
  if (modality == PERCEPTA_VIDEO && !tower.video->form().placeholder.empty())
    description.placeholder = tower.video->form().placeholder;
  description.info = {
      .family = tower.name.c_str(),
      .parameters = parameters,
      .weight_bytes = loaded * bytes_of(info_of(backend.precision()).operands) - saved,
      .width = traits.width,
      .placeholder = description.placeholder.c_str(),
      .positions = static_cast<percepta_positions>(traits.positions),
      .non_causal = traits.non_causal ? 1 : 0,
      .cross_attention = traits.cross_attention ? 1 : 0,
      .deepstack = traits.deepstack,
      .sample_rate = audio != nullptr ? audio->sample_rate() : 0,
      .added_to_tokens = traits.added_to_tokens ? 1 : 0,
      .takes_min_tokens = limits.least ? 1 : 0,
      .lowest_max_tokens = limits.most ? static_cast<int32_t>(limits.fewest_rows) : 0,
      .has_unused_parts = tower.has_leftovers ? 1 : 0,
      .context_length = of_text.context,
      .logit_scale = of_text.logit_scale,
      .logit_bias = of_text.logit_bias};
}

const percepta_tower_info* View::tower(percepta_modality modality) const {
  const auto found = towers_.find(modality);
  return found != towers_.end() ? &found->second.info : nullptr;
}

const runtime::Fingerprints& View::fingerprints() const {
  const std::scoped_lock lock(summing_);
  if (!fingerprints_) fingerprints_ = encoder_->fingerprints(choices_);
  return *fingerprints_;
}

const frontends::Input& Planned::content() const {
  if (!input->has_content())
    fail(Fault::kArgument, "this plan has only a size; plan the input itself");
  return *input;
}

}  // namespace percepta::api

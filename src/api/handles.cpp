#include "api/handles.h"

#include "base/checksum.h"
#include "families/text_family.h"

namespace percepta::api {

View::View(std::shared_ptr<const runtime::Encoder> encoder, const runtime::InputOptions& options,
           const frontends::InputLimits& limits)
    : encoder_(std::move(encoder)),
      options_(options),
      limits_(limits),
      kernels_(encoder_->device().backend->kernels()) {
  encoder_->check(options);
  for (const runtime::InputOption& option : runtime::input_options())
    option_texts_[option.name] = option.text_in(options_);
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
  for (const families::Tower& tower : encoder_->towers()) {
    if (!tower.pooled.empty()) info_.pools = 1;
    if (tower.pooling_failure) pool_error_ = message_of(tower.pooling_failure);
    if (tower.failure && tower.kind == runtime::TowerKind::kText)
      text_error_ = message_of(tower.failure);
  }
  if (!pool_error_.empty()) info_.pools = 0;
  info_.pool_error = pool_error_.c_str();
  info_.text_error = text_error_.c_str();
}

void View::describe(const families::Tower& tower, percepta_modality modality) {
  const auto& [network, parameters, bindings] = output_of(tower, options_);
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
      .has_unused_parts = tower.has_unused_parts ? 1 : 0,
      .context_length = of_text.context,
      .logit_scale = of_text.logit_scale,
      .logit_bias = of_text.logit_bias,
      .highest_min_tokens = limits.least ? limits.highest_least : 0,
      .llama_cpp_max_tokens = tower.llama_cpp.most_rows,
      .llama_cpp_limit_key = tower.llama_cpp.limit_key,
      .is_pooled = network != tower.family ? 1 : 0,
      .llama_cpp_streams = tower.llama_cpp.streams_sound ? 1 : 0,
      .cell_side = traits.cell_side,
      .llama_cpp_min_tokens = tower.llama_cpp.fewest_rows,
      .llama_cpp_text_after = tower.llama_cpp.text_after};
}

const percepta_tower_info* View::tower(percepta_modality modality) const {
  const auto found = towers_.find(modality);
  return found != towers_.end() ? &found->second.info : nullptr;
}

const families::Tower& View::require_tower(percepta_modality modality) const {
  const frontends::FrontEnd* front_end = frontends::front_end_of(modality);
  if (front_end == nullptr)
    fail(Fault::kArgument, "{} is not a modality", static_cast<int>(modality));
  return frontends::require_tower(*encoder_, *front_end);
}

const char* View::option_text(std::string_view name) const {
  const auto found = option_texts_.find(name);
  return found != option_texts_.end() ? found->second.c_str() : nullptr;
}

const runtime::TowerIdentity& View::identity(percepta_modality modality) const {
  const std::scoped_lock lock(identities_mutex_);
  if (!identities_.contains(modality)) {
    identities_[modality] =
        identity_of(require_tower(modality), options_, modality == PERCEPTA_VIDEO);
  }
  return identities_.at(modality);
}

uint64_t View::fingerprint() const {
  Checksum sum;
  for (const percepta_modality modality : {PERCEPTA_PICTURE, PERCEPTA_SOUND}) {
    if (tower(modality) != nullptr) sum.add(std::to_string(identity(modality).fingerprint()) + ' ');
  }
  return sum.value();
}

const frontends::Input& PlannedInput::content() const {
  if (!input->has_content())
    fail(
        Fault::kArgument,
        "this plan was made from a size alone, so it has nothing to encode; plan the input itself");
  return *input;
}

}  // namespace percepta::api

#include "runtime/encoder.h"

#include <algorithm>

#include "base/checksum.h"
#include "base/error.h"

namespace percepta::runtime {
namespace {

constexpr std::array kModalities{Modality::kPicture, Modality::kSound};

std::string_view plural_of(Modality modality) {
  return modality == Modality::kPicture ? "pictures" : "sound";
}

}  // namespace

Encoder::Encoder(const formats::Model& model, Options options)
    : name_(model.name()),
      options_(std::move(options)),
      device_(open_device(options_.device, {options_.precision, options_.threads, options_.log})),
      towers_(families::bind_towers(model, options_.choices)),
      settings_{model.settings(), model.processor()} {
  for (const Modality modality : kModalities) {
    if (const auto& family = tower(modality).family) {
      runners_[static_cast<int>(modality)] = std::make_unique<BatchRunner>(
          *family, *device_.backend, options_.threads,
          options_.memory_budget.value_or(device_.backend->usual_budget()));
    }
  }
}

void Encoder::require(Modality modality) const {
  const families::Tower& wanted = tower(modality);
  if (wanted.family) return;
  const Modality other = modality == Modality::kPicture ? Modality::kSound : Modality::kPicture;
  if (!wanted.unknown_type.empty()) {
    fail(Fault::kInput,
         "the tower for {} in {}, of type '{}', is not supported; only its {} can be encoded",
         plural_of(modality), name_, wanted.unknown_type, plural_of(other));
  }
  fail(Fault::kInput, "this is {}, but {} is a {} model, which encodes {}",
       modality == Modality::kPicture ? "a picture" : "sound", name_, tower(other).name,
       plural_of(other));
}

const BatchRunner& Encoder::runner(Modality modality) const {
  require(modality);
  return *runners_[static_cast<int>(modality)];
}

const families::SoundFamily& Encoder::sound() const {
  require(Modality::kSound);
  return dynamic_cast<const families::SoundFamily&>(*towers_.sound.family);
}

families::Layout Encoder::empty_layout(const Plan& plan) const {
  std::vector<families::PieceRows> pieces;
  int64_t rows = 0;
  for (const nn::Piece& piece : plan.pieces) {
    rows += pieces.emplace_back(tower(plan.modality).family->rows_of(piece)).count();
  }
  if (rows > options_.max_rows) {
    fail(Fault::kInput,
         "it would give {} rows, over the limit of {}; raise the limit on rows or give less", rows,
         options_.max_rows);
  }
  return families::Layout(std::move(pieces));
}

Plan Encoder::plan_picture(Size size) const {
  require(Modality::kPicture);
  const auto& family = dynamic_cast<const families::VisionFamily&>(*towers_.picture.family);
  Plan plan;
  media::Recipe& recipe = plan.recipe.emplace(size);
  family.cut(recipe);
  for (const media::Piece& piece : recipe.pieces()) plan.pieces.push_back({piece.size()});
  plan.layout = empty_layout(plan);
  family.lay_out(recipe, plan.layout);
  return plan;
}

Plan Encoder::plan_sound(int64_t samples) const {
  const families::SoundFamily& family = sound();
  if (samples == 0) fail(Fault::kInput, "the recording is empty");
  Plan plan{.modality = Modality::kSound, .recording = {samples, family.cut(samples)}};
  for (const families::Window& window : plan.recording.windows) plan.pieces.push_back(window.piece);
  if (plan.pieces.empty()) {
    fail(Fault::kInput,
         "at {:.1f} ms the recording is too short to give a row; pad it with silence",
         1000 * media::seconds_of(samples));
  }
  plan.layout = empty_layout(plan);
  family.lay_out(plan.layout);
  return plan;
}

Cost Encoder::cost_of(const Plan& plan) const {
  Cost cost = runner(plan.modality).cost_of(plan);
  cost.working_bytes +=
      plan.recipe ? plan.recipe->bytes() : media::spectrogram_bytes(plan.recording.samples);
  return cost;
}

uint64_t Encoder::fingerprint() const {
  Checksum sum;
  for (const formats::Settings& settings : settings_) sum.add(settings.to_json());
  for (const Modality modality : kModalities) {
    for (const auto& [name, binding] : tower(modality).bindings) {
      binding.tensor.read_stored([&](std::string_view bytes) { sum.add(bytes); });
    }
  }
  return sum.value();
}

void Encoder::load(Modality modality) const {
  // Any input uses all of a tower's matrices.
  runner(modality).load(modality == Modality::kPicture ? plan_picture(Size::square(224))
                                                       : plan_sound(media::kSampleRate));
}

media::Prepared Encoder::listen(const Plan& plan, std::span<const float> samples,
                                int threads) const {
  return sound().listen(samples, plan.recording.windows, threads);
}

void Encoder::encode(std::span<const Job> jobs, const Observer& observer) const {
  for (const Modality modality : kModalities) {
    std::vector<Job> alike;
    std::ranges::copy_if(jobs, std::back_inserter(alike),
                         [&](const Job& job) { return job.plan->modality == modality; });
    if (!alike.empty()) runner(modality).run(alike, observer);
  }
}

}  // namespace percepta::runtime

#include "frontends/front_end.h"

#include <fmt/ranges.h>

#include <algorithm>

namespace percepta::frontends {

namespace {

/// In the order in which they are offered a file.
constexpr std::array kOfFiles{&kDocument, &kPicture, &kVideo, &kSound};

}  // namespace

std::span<const FrontEnd* const> front_ends() {
  static constexpr std::array kAll{&kPicture, &kVideo, &kSound, &kText};
  return kAll;
}

const FrontEnd* front_end_of(percepta_modality modality) {
  const auto found = std::ranges::find(front_ends(), modality, &FrontEnd::modality);
  return found != front_ends().end() ? *found : nullptr;
}

const FrontEnd* front_end_of(const Content& content) {
  for (const FrontEnd* front_end : kOfFiles) {
    if (content.size() > 0 && front_end->holds_one(content)) return front_end;
  }
  return nullptr;
}

const families::Tower* find_tower(const runtime::Encoder& encoder, const FrontEnd& front_end) {
  const families::Tower* tower = encoder.tower(front_end.tower);
  if (tower == nullptr || !tower->family) return nullptr;
  return &front_end != &kVideo || tower->video ? tower : nullptr;
}

const families::Tower& require_tower(const runtime::Encoder& encoder, const FrontEnd& front_end) {
  if (const families::Tower* tower = find_tower(encoder, front_end)) return *tower;
  std::vector<std::string_view> taken;
  std::string_view family;
  for (const FrontEnd* other : front_ends()) {
    const families::Tower* tower = find_tower(encoder, *other);
    if (tower == nullptr) continue;
    taken.push_back(other->plural);
    if (family.empty()) family = tower->name;
  }
  const families::Tower* const own = encoder.tower(front_end.tower);
  if (own != nullptr && own->failure) std::rethrow_exception(own->failure);
  if (own != nullptr && own->video_failure) std::rethrow_exception(own->video_failure);
  if (own != nullptr && own->family) {
    fail(Fault::kInput,
         "this is a video, which is not supported for {}, a {} model; give its frames as images",
         encoder.name(), own->name);
  }
  if (own != nullptr) {
    fail(Fault::kInput,
         "the encoder for {} in {}, of type '{}', is not supported; only {} can be encoded",
         front_end.plural, encoder.name(), own->name, fmt::join(taken, " and "));
  }
  fail(Fault::kInput, "this is {}, but {} is a {} model, which encodes {}", front_end.singular,
       encoder.name(), family, fmt::join(taken, " and "));
}

media::Rendering rendering_of(const runtime::Encoder& encoder,
                              const runtime::InputOptions& options) {
  const families::Tower* tower = find_tower(encoder, kPicture);
  const families::Traits traits = tower != nullptr ? tower->family->traits() : families::Traits();
  return traits.takes_stored_pixels ? media::kAsStored : options.rendering(traits.background);
}

bool takes(const runtime::Encoder& encoder, const runtime::InputOptions& options,
           const Content& content) {
  return content.size() > 0 && std::ranges::any_of(kOfFiles, [&](const FrontEnd* front_end) {
           if (front_end == &kVideo && options.track == runtime::Track::kSound) return false;
           return find_tower(encoder, *front_end) != nullptr && front_end->holds_one(content);
         });
}

std::unique_ptr<Input> plan_content(const PlanContext& context, Content content) {
  if (content.size() == 0) fail(Fault::kInput, "the file is empty");
  std::vector<std::string> kinds;
  for (const FrontEnd* front_end : kOfFiles) {
    if (std::unique_ptr<Input> input = front_end->plan_content(context, content)) return input;
    kinds.push_back(fmt::format("{} ({})", front_end->singular, front_end->formats));
  }
  // Documents are tried first, but named last, since most files are pictures.
  std::ranges::rotate(kinds, kinds.begin() + 1);
  fail(Fault::kInput, "this is neither {}; save it in one of those formats",
       fmt::join(kinds, " nor "));
}

}  // namespace percepta::frontends

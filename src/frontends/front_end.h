// A front end turns one kind of input into a plan for a tower. Several may feed the same tower.
#pragma once

#include "base/content.h"
#include "frontends/input.h"

namespace percepta::frontends {

struct FrontEnd {
  percepta_modality modality;
  runtime::TowerKind tower;
  const char* name;           ///< As programs see it: "picture".
  std::string_view singular;  ///< In messages: "an image".
  std::string_view plural;
  // Only for a kind of input that comes in files.
  std::string_view formats;
  /// By its header: whether it is worth planning.
  bool (*holds_one)(const Content& content);
  /// Null, with `content` untouched, if it is of another kind.
  std::unique_ptr<Input> (*plan_content)(const PlanContext& context, Content& content);
};

/// A document's modality is a picture's, so this front end is only ever offered files.
extern const FrontEnd kDocument;
extern const FrontEnd kPicture;
extern const FrontEnd kSound;
extern const FrontEnd kText;
extern const FrontEnd kVideo;

std::span<const FrontEnd* const> front_ends();
/// Null for a number that is no modality.
const FrontEnd* front_end_of(percepta_modality modality);
/// By its header. Null if it is of no known kind.
const FrontEnd* front_end_of(const Content& content);

/// Null unless the model has a tower that can be run for it.
const families::Tower* find_tower(const runtime::Encoder& encoder, const FrontEnd& front_end);
/// Fails, saying what the model does take, if there is none.
const families::Tower& require_tower(const runtime::Encoder& encoder, const FrontEnd& front_end);

/// The options' choices, with the model's own background if they name none.
media::Rendering rendering_of(const runtime::Encoder& encoder,
                              const runtime::InputOptions& options);

/// Whether it is of a kind that the model encodes.
bool takes(const runtime::Encoder& encoder, const runtime::InputOptions& options,
           const Content& content);

/// A file's content, of whichever kind it is.
std::unique_ptr<Input> plan_content(const PlanContext& context, Content content);

}  // namespace percepta::frontends

#pragma once

#include <map>
#include <string>
#include <typeindex>

#include "families/tower_kind.h"
#include "formats/model.h"
#include "nn/binder.h"

namespace percepta::families {

using formats::Settings;

/// The parts that several towers of one model have in common, by their types.
using SharedParts = std::map<std::type_index, std::shared_ptr<const void>>;

/// All that a family is made from: one tower of a model. It notes which tensors and settings are
/// read, so that those left over can be named.
struct Source {
  const formats::Model& model;
  TowerKind kind;
  /// The GGUF's metadata, or config.json.
  Settings settings;
  /// The part of that which is about the tower.
  Settings tower;
  nn::Binder weights;
  /// The tower's projector type in a GGUF, or the checkpoint's model type.
  std::string type;

  Source(const formats::Model& of_model, TowerKind of_tower,
         std::shared_ptr<SharedParts> shared_parts = std::make_shared<SharedParts>());

  /// These give the same source, for a model that keeps some settings in a place of its own.
  Source with_tower(const Settings& of_tower) const;
  Source with_processor(const Settings& of_processor) const;
  /// For a model whose published checkpoints may have no processor's file.
  Source with_optional_processor() const;

  bool is_gguf() const { return model.is_gguf(); }
  bool is_projector(std::string_view name) const { return is_gguf() && type == name; }
  bool is_checkpoint(std::string_view name) const { return !is_gguf() && type == name; }
  /// For a model whose type does not tell it from others. `start` begins its class's name.
  bool has_architecture(std::string_view start) const {
    return !is_gguf() && settings.text("architectures.0", "").starts_with(start);
  }
  /// Whether the model says that it has a tower of this kind, known or not.
  bool is_declared() const;
  /// For a model of either format, which may lack a tower of this kind.
  bool declares(std::string_view projector, std::string_view model_type) const {
    return is_declared() && type == (is_gguf() ? projector : model_type);
  }
  /// The key that this format uses.
  const std::string& key(const nn::Name& name) const {
    return is_gguf() ? name.gguf : name.checkpoint;
  }
  /// The settings of the tower's image processor or feature extractor. A checkpoint must have them.
  Settings processor() const;
  /// Nothing if the family has never asked for them.
  const std::optional<Settings>& processor_as_read() const { return *processor_; }

  /// Returns the first such part that any tower of the model bound, so that its weights are loaded
  /// once. Each tower still binds its own, since that is how its tensors are known.
  template <class Part>
  std::shared_ptr<const Part> shared(Part bound) const {
    std::shared_ptr<const void>& first = (*shared_parts_)[typeid(Part)];
    if (first == nullptr) first = std::make_shared<const Part>(std::move(bound));
    return std::static_pointer_cast<const Part>(first);
  }

 private:
  std::shared_ptr<SharedParts> shared_parts_;
  bool needs_processor_ = true;
  std::shared_ptr<std::optional<Settings>> processor_ = std::make_shared<std::optional<Settings>>();
};

}  // namespace percepta::families

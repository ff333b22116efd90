#pragma once

#include <initializer_list>
#include <optional>
#include <string>

#include "formats/model.h"
#include "nn/binder.h"

namespace percepta::families {

using formats::Settings;

enum class Modality { kPicture, kSound };

/// A choice of the user's. One that no family takes up is refused, never ignored.
template <class T>
class Choice {
 public:
  Choice() = default;
  explicit Choice(std::optional<T> value) : value_(value) {}

  std::optional<T> take() const {
    taken_ = true;
    return value_;
  }
  bool is_ignored() const { return value_ && !taken_; }

 private:
  std::optional<T> value_;
  mutable bool taken_ = false;
};

struct Choices {
  Choice<int> min_tokens;
  Choice<int> max_tokens;
  Choice<bool> pool;
};

/// All that a family is made from: one tower of a model, and the user's choices.
struct Source {
  const formats::Model& model;
  const Choices& choices;
  /// The GGUF's metadata, or config.json.
  Settings settings;
  /// The part of that which is about the tower.
  Settings tower;
  nn::Binder weights;
  /// The tower's projector type in a GGUF, or the checkpoint's model type.
  std::string type;

  Source(const formats::Model& of_model, Modality modality, const Choices& of_user);

  bool is_gguf() const { return model.is_gguf(); }
  bool is_projector(std::string_view name) const { return is_gguf() && type == name; }
  bool is_checkpoint(std::string_view name) const { return !is_gguf() && type == name; }
  /// The key that this format uses.
  const std::string& key(const nn::Name& name) const {
    return is_gguf() ? name.gguf : name.checkpoint;
  }
  bool pools() const { return choices.pool.take().value_or(false); }
};

}  // namespace percepta::families

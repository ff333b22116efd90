#pragma once

#include <span>

#include "families/family.h"

namespace percepta::families {

std::span<const Entry* const> registry();

/// One tower of a model.
struct Tower {
  std::string_view name;
  std::unique_ptr<Family> family;  ///< Null if there is none that can be run.
  int64_t parameters = 0;
  nn::Bindings bindings;
  /// The type of a tower that is there, but that no family implements.
  std::string unknown_type;
};

struct Towers {
  Tower picture;
  Tower sound;
};

/// Fails unless at least one tower is known, and if a known one does not fit its settings.
Towers bind_towers(const formats::Model& model, const Choices& choices);

}  // namespace percepta::families

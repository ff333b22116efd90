#pragma once

#include <span>

#include "families/family.h"

namespace percepta::families {

/// What users are told of a family. Each is a list with ", " between its items.
struct About {
  const char* models = "";
  const char* projectors = "";
  bool reads_checkpoints = false;
  const char* trained_weights = "";
};

struct Registered {
  const Entry* entry;
  About about;
};
using Registry = std::span<const Registered>;

Registry registry();

}  // namespace percepta::families

#pragma once

#include <span>

#include "families/family.h"

namespace percepta::families {

struct Registered {
  const Entry* entry;
  /// The number of the first release that had the family. It never changes, since fingerprints
  /// depend on it.
  int release;
};
using Registry = std::span<const Registered>;

Registry registry();

}  // namespace percepta::families

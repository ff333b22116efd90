#pragma once

#include "backends/backend.h"

namespace percepta::backends::reference {

/// The plain definition of each op, with sums in doubles. Every other back end is held to it.
std::unique_ptr<Backend> make_backend();
std::vector<Offer> offers();

}  // namespace percepta::backends::reference

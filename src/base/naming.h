#pragma once

#include <string>

#include "base/error.h"

namespace percepta {

/// Puts `name` before what `body` finds wrong with an input.
template <class Body>
auto naming(const std::string& name, const Body& body) {
  try {
    return body();
  } catch (const Failure& failure) {
    if (failure.fault() != Fault::kInput) throw;
    throw Failure(Fault::kInput, name, failure.what());
  }
}

}  // namespace percepta

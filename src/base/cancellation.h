#pragma once

#include <atomic>

#include "base/error.h"

namespace percepta {

/// Another thread sets the flag to stop long work, which looks at it between its steps.
using CancelFlag = std::atomic<bool>;

/// The flag of work that nobody can cancel.
inline const CancelFlag kNeverCancelled = false;

inline void fail_if_cancelled(const CancelFlag& is_cancelled) {
  if (is_cancelled) fail(Fault::kCancelled, "the work was cancelled");
}

}  // namespace percepta

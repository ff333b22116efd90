// What becomes of the rows of inputs that are gone.
#pragma once

#include "store/job.h"

namespace percepta::store {

struct StaleCounts {
  int64_t stale = 0;   ///< Inputs whose rows `prune` would delete, or has deleted.
  int64_t absent = 0;  ///< Inputs in folders that are missing or empty, whose rows are kept.
};

/// Marks the entries whose files are gone and, if it `prunes`, deletes the rows that no file needs.
/// A folder that is missing or empty may be a disk that is not mounted, so its rows are never
/// deleted, and they stay current if it is one of the `given` paths.
StaleCounts review_gone_inputs(Job& job, const std::set<std::string>& given, bool prunes);

}  // namespace percepta::store

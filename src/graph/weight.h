#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "base/compact.h"

namespace percepta::graph {

struct WeightSource;
/// Null where an optional weight is absent. A vector is one row.
using Weight = std::shared_ptr<const WeightSource>;

/// A second way to read the same values, for a back end that can keep them so.
struct CompactRows {
  Compact form = Compact::kNone;
  std::function<void(int64_t first, int64_t count, std::byte* out)> read;
  /// If there is one, a vector of what each row has still to be multiplied by.
  Weight scales;
};

/// A matrix of learned values. It holds only the way to read them, so that each back end keeps
/// the one copy that exists, in the layout that it wants.
struct WeightSource {
  int64_t rows = 0;
  int64_t columns = 0;
  /// Writes `count` rows from row `first` on. Safe from several threads.
  std::function<void(int64_t first, int64_t count, float* out)> read;
  CompactRows compact;

  int64_t size() const { return rows * columns; }
  std::vector<float> values() const {
    std::vector<float> all(size());
    read(0, rows, all.data());
    return all;
  }
};

inline Weight make_weight(WeightSource source) {
  return std::make_shared<const WeightSource>(std::move(source));
}

}  // namespace percepta::graph

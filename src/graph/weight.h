#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

namespace percepta::graph {

/// A matrix of learned values. It holds only the way to read them, so that each back end keeps
/// the one copy that exists, in the layout that it wants.
struct WeightSource {
  int64_t rows = 0;
  int64_t columns = 0;
  /// Writes `count` rows from row `first` on. Safe from several threads.
  std::function<void(int64_t first, int64_t count, float* out)> read;

  int64_t size() const { return rows * columns; }
  std::vector<float> values() const {
    std::vector<float> all(size());
    read(0, rows, all.data());
    return all;
  }
};

/// Null where an optional weight is absent. A vector is one row.
using Weight = std::shared_ptr<const WeightSource>;

inline Weight make_weight(WeightSource source) {
  return std::make_shared<const WeightSource>(std::move(source));
}

}  // namespace percepta::graph

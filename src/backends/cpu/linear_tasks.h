#pragma once

#include <algorithm>

#include "base/numbers.h"
#include "graph/ops.h"

namespace percepta::backends::cpu {

/// How many rows a task may have.
struct RowBlocks {
  int64_t most = 192;
  int64_t fewest = 48;
};

/// Divides a linear among threads, into blocks of rows against blocks of weights.
class LinearTasks {
 public:
  struct Task {
    graph::Range rows;
    int64_t block = 0;
  };

  LinearTasks(int64_t rows, int64_t blocks, int threads, RowBlocks sizes)
      : rows_(rows), blocks_(blocks), fewest_rows_(sizes.fewest), block_rows_(sizes.most) {
    constexpr int64_t kTasksPerThread = 4;
    while (block_rows_ > fewest_rows_ && uncut_count() < kTasksPerThread * threads)
      block_rows_ /= 2;
    cut_ = threads > 1 ? std::min<int64_t>(threads, blocks) : 0;
    parts_ = std::max<int64_t>(1, rows_of(row_blocks() - 1).size / fewest_rows_);
  }

  int64_t count() const { return uncut_count() + cut_ * (parts_ - 1); }
  int64_t most_rows() const { return std::max(rows_of(0).size, rows_of(row_blocks() - 1).size); }

  /// The last few are cut into parts, so that the threads end together.
  Task operator[](int64_t index) const {
    const int64_t whole = uncut_count() - cut_;
    if (index < whole) return {rows_of(index / blocks_), index % blocks_};
    const graph::Range rows = rows_of(row_blocks() - 1);
    const int64_t part = (index - whole) / cut_;
    const int64_t first = part * fewest_rows_;
    return {{rows.begin + first, part + 1 == parts_ ? rows.size - first : fewest_rows_},
            blocks_ - cut_ + (index - whole) % cut_};
  }

 private:
  /// A short remainder joins the last block, rather than reading all the weights again.
  int64_t row_blocks() const {
    return std::max<int64_t>(1, (rows_ + block_rows_ / 2) / block_rows_);
  }
  graph::Range rows_of(int64_t row_block) const {
    const int64_t first = row_block * block_rows_;
    return {first, row_block + 1 == row_blocks() ? rows_ - first : block_rows_};
  }
  int64_t uncut_count() const { return row_blocks() * blocks_; }

  int64_t rows_;
  int64_t blocks_;
  int64_t fewest_rows_;
  int64_t block_rows_;
  int64_t cut_ = 0;
  int64_t parts_ = 1;
};

}  // namespace percepta::backends::cpu

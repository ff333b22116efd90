#pragma once

#include <algorithm>
#include <vector>

#include "base/numbers.h"
#include "base/parallel.h"
#include "graph/ops.h"

namespace percepta::backends::cpu {

/// How many rows a task may have.
struct RowBlocks {
  int64_t most = 192;
  int64_t fewest = 16;
  int64_t multiple = 8;  ///< A block is cut into tasks at multiples of so many rows.
};

/// Divides a linear among threads, into blocks of rows against blocks of weights. Each task reads
/// its weights anew, so the tasks are as large as they may be until the end is near.
class LinearTasks {
 public:
  struct Task {
    graph::Range rows;
    int64_t block = 0;
  };

  LinearTasks(int64_t rows, int64_t blocks, int threads, RowBlocks sizes)
      : rows_(rows), blocks_(blocks), block_rows_(sizes.most), whole_(row_blocks() * blocks) {
    if (threads == 1) return;
    int64_t left = 0;
    while (whole_ > 0 && next_share(left, threads) < most_rows()) left += uncut(--whole_).rows.size;
    for (int64_t index = whole_; index < row_blocks() * blocks; ++index) {
      for (auto [rest, block] = uncut(index); rest.size > 0;) {
        int64_t size =
            std::max(sizes.fewest, next_share(left, threads) / sizes.multiple * sizes.multiple);
        if (rest.size - size < sizes.fewest / 2) size = rest.size;
        parts_.push_back({{rest.begin, size}, block});
        rest = {rest.begin + size, rest.size - size};
        left -= size;
      }
    }
  }

  int64_t count() const { return whole_ + std::ssize(parts_); }
  int64_t most_rows() const { return std::max(rows_of(0).size, rows_of(row_blocks() - 1).size); }
  Task operator[](int64_t index) const {
    return index < whole_ ? uncut(index) : parts_[index - whole_];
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
  Task uncut(int64_t index) const { return {rows_of(index / blocks_), index % blocks_}; }

  int64_t rows_;
  int64_t blocks_;
  int64_t block_rows_;
  int64_t whole_;  ///< The first tasks, which are not cut.
  std::vector<Task> parts_;
};

}  // namespace percepta::backends::cpu

#include <gtest/gtest.h>

#include <random>

#include "backends/cpu/linear_tasks.h"

namespace percepta {
namespace {

TEST(LinearTasks, CoverEachRowOfEachBlockOnce) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 500; ++trial) {
    const auto up_to = [&](int most) { return std::uniform_int_distribution(1, most)(random); };
    const int64_t rows = up_to(1000);
    const int64_t blocks = up_to(12);
    const int64_t fewest = 16 * up_to(8);
    const backends::cpu::LinearTasks tasks(rows, blocks, up_to(16), {4 * fewest, fewest});
    std::vector<int> visits(rows * blocks);
    for (int64_t index = 0; index < tasks.count(); ++index) {
      const auto [run, block] = tasks[index];
      ASSERT_LE(run.size, tasks.most_rows());
      for (int64_t row = run.begin; row < run.end(); ++row) ++visits.at(row * blocks + block);
    }
    ASSERT_EQ(visits, std::vector(rows * blocks, 1));
  }
}

}  // namespace
}  // namespace percepta

#include <gmock/gmock.h>
#include <sched.h>

#include <atomic>
#include <fstream>
#include <numeric>
#include <thread>

#include "base/error.h"
#include "base/file.h"
#include "base/numbers.h"
#include "base/parallel.h"
#include "os/linux.h"

namespace percepta {
namespace {

namespace fs = std::filesystem;

fs::path empty_folder() {
  fs::path folder = fs::path(testing::TempDir()) / "percepta" /
                    testing::UnitTest::GetInstance()->current_test_info()->name();
  fs::remove_all(folder);
  fs::create_directories(folder);
  return folder;
}

void put(const fs::path& path, std::string_view text) {
  fs::create_directories(path.parent_path());
  write_file(path, {text});
}

#ifdef __linux__
TEST(Threads, TheTightestQuotaOfNestedGroupsCounts) {
  const fs::path root = empty_folder();
  put(root / "proc/self/cgroup", "0::/pod/container\n");
  put(root / "sys/fs/cgroup/pod/container/cpu.max", "max 100000\n");
  EXPECT_EQ(os::cpu_quota(root), std::nullopt);
  put(root / "sys/fs/cgroup/pod/cpu.max", "350000 100000\n");
  EXPECT_EQ(os::cpu_quota(root), 3);
  put(root / "sys/fs/cgroup/pod/container/cpu.max", "50000 100000\n");
  EXPECT_EQ(os::cpu_quota(root), 1);
}

TEST(Threads, TheOlderControlGroupsAreReadToo) {
  const fs::path root = empty_folder();
  put(root / "proc/self/cgroup", "4:cpu,cpuacct:/\n");
  put(root / "sys/fs/cgroup/cpu/cpu.cfs_quota_us", "400000\n");
  put(root / "sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(os::cpu_quota(root), 4);
}

TEST(Threads, TheDefaultKeepsToTheAffinity) {
  cpu_set_t before;
  ASSERT_EQ(sched_getaffinity(0, sizeof before, &before), 0);
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
  EXPECT_EQ(default_thread_count(), 1);
  sched_setaffinity(0, sizeof before, &before);
}
#endif

TEST(Threads, ATasksFailureReachesTheCaller) {
  const auto task = [](int64_t index, int /*worker*/) {
    if (index == 41) fail(Fault::kInput, "task {}", index);
  };
  EXPECT_THAT([&] { parallel_for(4, 100, task); }, testing::ThrowsMessage<Failure>("task 41"));
}

TEST(Threads, EachTaskRunsOnceOnAWorkerOfItsOwn) {
  for (int loop = 0; loop < 3000; ++loop) {
    const int threads = 1 + loop % 5;
    std::vector<int> runs(loop % 23);
    std::vector<int64_t> of_workers(threads);  // Two threads with one number would lose counts.
    parallel_for(threads, std::ssize(runs), [&](int64_t index, int worker) {
      parallel_for(threads, 2, [&](int64_t /*inner*/, int /*worker*/) { ++runs[index]; });
      ++of_workers.at(worker);
    });
    ASSERT_EQ(runs, std::vector(runs.size(), 2));
    ASSERT_EQ(std::reduce(of_workers.begin(), of_workers.end()), std::ssize(runs));
  }
}

TEST(Threads, HelpersThatHaveGoneToSleepAreWoken) {
  constexpr int kThreads = 4;
  for (int loop = 0; loop < 5; ++loop) {
    std::atomic<int> arrived = 0;
    parallel_for(kThreads, kThreads, [&](int64_t /*index*/, int worker) {
      for (++arrived; arrived < kThreads;) std::this_thread::yield();
      // The leader then sleeps too, while it waits for these.
      if (worker > 0) std::this_thread::sleep_for(std::chrono::milliseconds(5));
      ++arrived;
    });
    ASSERT_EQ(arrived, 2 * kThreads);
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
}

TEST(Files, WritingGoesThroughALinkAndLeavesNothingElse) {
  const fs::path folder = empty_folder();
  put(folder / "target", "old");
  fs::create_symlink("target", folder / "link");
  write_file(folder / "link", {"n", "ew"});
  EXPECT_EQ(read_file(folder / "target"), "new");
  EXPECT_EQ(std::distance(fs::directory_iterator(folder), {}), 2);
}

TEST(Numbers, HalvesDecodeExactly) {
  EXPECT_EQ(to_float(F16{0x3C00}), 1);
  EXPECT_EQ(to_float(F16{0x8001}), -0x1p-24F);
  EXPECT_EQ(to_float(F16{0x7BFF}), 65504);
  EXPECT_TRUE(std::isinf(to_float(F16{0x7C00})));
}

TEST(Numbers, TiesGoToEven) {
  EXPECT_EQ(to_float(to_bf16(1 + 0x1p-8F)), 1);
  EXPECT_EQ(to_float(to_bf16(1 + 0x3p-8F)), 1 + 0x1p-6F);
  EXPECT_EQ(round_half_even(2.5), 2);
  EXPECT_EQ(round_half_even(3.5), 4);
}

}  // namespace
}  // namespace percepta

#include <unistd.h>

#include <numeric>
#include <thread>

#include "support.h"

namespace percepta {
namespace {

constexpr int kSide = 64;
constexpr size_t kFrameBytes = size_t{kSide} * kSide * 3;

/// One second apart. Frame i shows picture `order[i]`.
Plan plan_clip(const Encoder& encoder, const std::vector<int>& order) {
  static const std::vector<uint8_t> kPixels = noise(kSide, 50 * kSide);
  std::vector<const uint8_t*> frames(order.size());
  for (size_t i = 0; i < order.size(); ++i) frames[i] = &kPixels[order[i] * kFrameBytes];
  std::vector<double> times(order.size());
  std::iota(times.begin(), times.end(), 0);
  return encoder.plan_frames(frames, times, kSide, kSide);
}

std::vector<int> repeating(int count, int period) {
  std::vector<int> order(count);
  for (int i = 0; i < count; ++i) order[i] = i % period;
  return order;
}

TEST(Video, TheBudgetAndThreadsDoNotChangeTheRows) {
  const std::vector<int> order = repeating(45, 14);
  const Rows wanted = plan_clip(open("qwen3-vl", {.threads = 1}), order).encode();
  for (const int64_t budget : {1, 200'000}) {
    const Encoder encoder = open("qwen3-vl", {.threads = 3, .memory_budget = budget});
    Plan plan = plan_clip(encoder, order);
    EXPECT_EQ(plan.encode().values, wanted.values);
    plan.prepare();
    for (const Rows& rows : Plan::encode_batch({plan, plan})) EXPECT_EQ(rows.values, wanted.values);
  }
}

TEST(Video, ACancelledClipStopsItsReadersAndLeavesTheEncoderGood) {
  const Encoder encoder = open("vit", {.threads = 2, .pool = true, .memory_budget = 1});
  const Plan plan = plan_clip(encoder, repeating(2000, 50));
  for (int round = 0; round < 5; ++round) {
    const Ticket ticket = plan.submit();
    while (round > 0 && ticket.poll().done == 0) std::this_thread::yield();
  }
  const Rows rows = plan.encode();
  ASSERT_EQ(rows.count, 2000);
  EXPECT_TRUE(std::equal(rows[7], rows[8], rows[1957]));
  EXPECT_FALSE(std::equal(rows[7], rows[8], rows[8]));
}

TEST(Video, APlanListsAndDecodesItsFrames) {
  const Encoder encoder = open("vit").with({.max_frames = 2});
  const Plan plan = plan_clip(encoder, {0, 1, 2, 3});
  EXPECT_EQ(plan.info().modality, PERCEPTA_VIDEO);
  EXPECT_EQ(plan.info().tower, encoder.info().video);
  EXPECT_EQ(plan.info().seconds, 4);
  EXPECT_THAT(plan.frames(),
              testing::ElementsAre(testing::FieldsAre(0, 0), testing::FieldsAre(2, 2)));
  std::vector<uint8_t> pixels(2 * kFrameBytes);
  plan.decode(pixels.data(), pixels.size());
  EXPECT_TRUE(std::equal(pixels.begin() + kFrameBytes, pixels.end(),
                         noise(kSide, 3 * kSide).begin() + 2 * kFrameBytes));
}

TEST(Video, FramesWithoutPixelsOnlyDescribe) {
  const Encoder encoder = open("qwen3-vl");
  const std::array times{0.0, 0.5, 1.0};
  percepta_plan* plan = nullptr;
  check(percepta_plan_frames(encoder.get(), nullptr, times.data(), 3, 56, 84, 0, 0, &plan));
  EXPECT_EQ(percepta_plan_describe(plan)->rows, 2 * 6);
  std::vector<float> rows(12 * percepta_plan_describe(plan)->width);
  EXPECT_EQ(percepta_encode(plan, rows.data(), rows.size(), nullptr), PERCEPTA_ERROR_ARGUMENT);
  percepta_plan_free(plan);
  EXPECT_THAT([] { plan_clip(open("llava"), {0}); }, fails_with(PERCEPTA_ERROR_INPUT));
  EXPECT_THAT([] { open("vit", {.fps = -1}); }, fails_with(PERCEPTA_ERROR_ARGUMENT));
}

TEST(Video, AFileThatChangesAfterPlanningFailsAlone) {
  const std::string path = testing::TempDir() + std::to_string(::getpid()) + "-clip.mkv";
  std::filesystem::copy_file(FIXTURES "/inputs/clip-480x336.mkv", path);
  const Encoder encoder = open("vit");
  std::optional<Plan> plan;
  try {
    plan = encoder.plan_file(path);
  } catch (const Error& error) {
    ASSERT_THAT(error.what(), testing::HasSubstr("PERCEPTA_IO"));
  }
  std::filesystem::resize_file(path, 20'000);
  if (plan) {
    const Ticket spoilt = plan->submit();
    EXPECT_EQ(plan_clip(encoder, {0, 1}).encode().count, 2 * plan->info().rows / 3);
    EXPECT_THAT([&] { spoilt.wait(); },
                testing::ThrowsMessage<Error>(testing::HasSubstr(path + ": the file changed")));
  }
  std::filesystem::remove(path);
  if (!plan) GTEST_SKIP() << "this build decodes no files";
}

}  // namespace
}  // namespace percepta

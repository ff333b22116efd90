#include <sys/wait.h>
#include <unistd.h>

#include <future>
#include <thread>

#include "support.h"

namespace percepta {
namespace {

const std::vector<uint8_t>& pixels() {
  static const std::vector<uint8_t> kPixels = noise(300, 300);
  return kPixels;
}

Plan plan_of(const Encoder& encoder, int width, int height = 100) {
  return encoder.plan_pixels(pixels().data(), width, height);
}

TEST(Scheduling, ATicketOutlivesItsPlanAndItsEncoder) {
  const Ticket ticket = plan_of(open("idefics3"), 200).submit();
  EXPECT_EQ(ticket.rows().values, plan_of(open("idefics3"), 200).encode().values);
  EXPECT_THAT(ticket.poll(), testing::FieldsAre(testing::_, 1, 0, 1.0, testing::Gt(0), 0));
}

TEST(Scheduling, OneInputOfASharedPassFailsAlone) {
  constexpr int kSide = 168;
  const Encoder encoder = open("gemma3");
  const std::vector<float> overflowing(size_t{3} * kSide * kSide, 3e38F);
  const std::vector plans{
      plan_of(encoder, 80),
      encoder.plan_floats(overflowing.data(), std::ssize(overflowing), kSide, kSide),
      plan_of(encoder, 90)};
  const size_t size = plans[0].size();
  std::vector rows(3, std::vector<float>(size));
  const std::vector<Ticket> tickets =
      Plan::submit(plans, {rows[0].data(), rows[1].data(), rows[2].data()}, {size, size, size});
  EXPECT_THAT([&] { tickets[1].wait(); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("infinite or NaN")));
  for (const int good : {0, 2}) {
    tickets[good].wait();
    EXPECT_EQ(rows[good], plans[good].encode().values);
  }
  EXPECT_THAT([&] { Plan::encode_batch(plans); }, fails_with(PERCEPTA_ERROR_INPUT));
}

TEST(Scheduling, TheCacheKnowsAnInputByItsContentAndOptions) {
  std::optional<Encoder> encoder;
  try {
    encoder = open("qwen2-vl", {.cache_bytes = 1 << 20});
    plan_of(*encoder, 30).encode();
  } catch (const Error& error) {
    ASSERT_THAT(error.what(), testing::HasSubstr("this build cannot cache"));
    GTEST_SKIP() << error.what();
  }
  const auto is_cached = [](const Plan& plan) {
    const Ticket ticket = plan.submit();
    ticket.wait();
    return ticket.poll().cached != 0;
  };
  // The second is submitted before the first is done, or after: either way it is not computed.
  const std::array twins{plan_of(*encoder, 200).submit(), plan_of(*encoder, 200).submit()};
  EXPECT_EQ(twins[1].rows().values, plan_of(open("qwen2-vl"), 200).encode().values);
  EXPECT_EQ(twins[0].rows().values, twins[1].rows().values);
  EXPECT_EQ(twins[0].poll().cached + twins[1].poll().cached, 1);

  std::vector<uint8_t> copy = pixels();
  EXPECT_TRUE(is_cached(encoder->plan_pixels(copy.data(), 200, 100)));
  ++copy[59'999];
  EXPECT_FALSE(is_cached(encoder->plan_pixels(copy.data(), 200, 100)));
  EXPECT_FALSE(is_cached(plan_of(*encoder, 100, 200)));
  EXPECT_FALSE(is_cached(plan_of(encoder->with({.max_tokens = 6}), 200)));

  const Encoder forgetful = open("qwen2-vl", {.cache_bytes = 1});
  EXPECT_THAT((std::array{is_cached(plan_of(forgetful, 50)), is_cached(plan_of(forgetful, 50)),
                          is_cached(plan_of(forgetful, 60)), is_cached(plan_of(forgetful, 50))}),
              testing::ElementsAre(false, true, false, false));
}

TEST(Scheduling, OnDemandOnlyTheRowsThatAreWaitedForAreEncoded) {
  // The cache would have a second plan of the same picture wait for the first.
  const Encoder encoder = open("idefics3", {.cache_bytes = 1 << 20});
  const std::vector<float> wanted = plan_of(open("idefics3"), 200).encode().values;
  const Plan plan = plan_of(encoder, 200);
  ASSERT_GT(plan.info().piece_count, 3);
  std::vector<float> rows(plan.size(), NAN);
  const Ticket ticket = plan.submit_on_demand(rows.data(), rows.size());
  const int64_t count = plan.parts().front().rows + 1;
  ticket.wait_for_rows(count);
  EXPECT_TRUE(std::equal(rows.begin(), rows.begin() + count * plan.info().width, wanted.begin()));

  EXPECT_EQ(plan.encode().values, wanted);
  EXPECT_TRUE(std::isnan(rows.back()));
  EXPECT_THAT(ticket.poll(), testing::FieldsAre(testing::_, 0, 0, testing::Lt(1), testing::_, 0));
  ticket.wait();
  EXPECT_EQ(rows, wanted);

  const Ticket cancelled = plan_of(encoder, 150).submit_on_demand(rows.data(), rows.size());
  cancelled.cancel();
  EXPECT_THAT([&] { cancelled.wait_for_rows(1); }, fails_with(PERCEPTA_ERROR_CANCELLED));
}

TEST(Scheduling, APlansCostIncludesAFirstStage) {
  const std::vector<float> samples(50 * PERCEPTA_SAMPLE_RATE, 0.25F);
  const Plan plan = open("nemotron-transcribe")
                        .plan_samples(samples.data(), std::ssize(samples), PERCEPTA_SAMPLE_RATE);
  double of_passes = 0;
  plan.encode({.trace = [&](std::string_view /*step*/, double flops, double /*milliseconds*/) {
    of_passes += flops;
  }});
  // The trace has the passes alone, and this tower finds its speakers before them.
  EXPECT_GT(plan.info().flops, 1.1 * of_passes);
  EXPECT_GT(plan.info().preparing_flops, 0);
}

TEST(Scheduling, CallersMayCancelAndLeaveAtAnyMoment) {
  const Encoder encoder = open("idefics3", {.memory_budget = 1 << 20});
  const std::vector<float> wanted = plan_of(encoder, 150).encode().values;
  const auto call = [&](int seed) {
    std::mt19937 random(seed);
    for (int round = 0; round < 12; ++round) {
      const Ticket ticket = plan_of(encoder, 150).submit();
      const auto action = random() % 3;
      std::this_thread::sleep_for(std::chrono::microseconds(random() % 2000));
      if (action == 0) continue;
      if (action == 1) ticket.cancel();
      const percepta_status status = percepta_wait(ticket.get(), nullptr);
      if (action == 1 && status == PERCEPTA_ERROR_CANCELLED) continue;
      EXPECT_EQ(ticket.rows().values, wanted);
    }
  };
  std::array<std::future<void>, 6> callers;
  for (int i = 0; i < std::ssize(callers); ++i)
    callers[i] = std::async(std::launch::async, call, i);
  for (std::future<void>& caller : callers) caller.get();
  EXPECT_TRUE(encoder.has_room());
}

TEST(Scheduling, HooksRunOnTheCallersThreadAndMayEncode) {
  const Encoder encoder = open("llava");
  const std::thread::id caller = std::this_thread::get_id();
  int calls = 0;
  plan_of(encoder, 50).encode({.progress = [&](double /*done*/) {
    EXPECT_EQ(std::this_thread::get_id(), caller);
    return ++calls != 3 || plan_of(encoder, 60).encode().count > 0;
  }});
  EXPECT_GT(calls, 3);
}

#ifdef __linux__
TEST(Scheduling, CallersShareOneThreadTeam) {
  const auto threads = [] {
    return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
  };
  const Encoder encoder = open("llava", {.threads = 3});
  plan_of(encoder, 50).encode();
  const auto with_team = threads();
  std::async(std::launch::async, [&] {
    plan_of(encoder, 50).encode();
    EXPECT_LE(threads(), with_team + 1);
  }).get();
}
#endif

TEST(Forking, AChildEncodesWithItsParentsEncoder) {
  const Encoder encoder = open("llava", {.threads = 2});
  const std::vector<float> wanted = plan_of(encoder, 50).encode().values;
  const pid_t child = ::fork();
  if (child == 0) {
    ::alarm(60);
    ::_exit(plan_of(encoder, 50).encode().values == wanted ? 0 : 1);
  }
  int status = -1;
  ::waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

}  // namespace
}  // namespace percepta

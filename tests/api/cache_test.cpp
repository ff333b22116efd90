// Pieces that come from the cache: the rows must be those of encoding them.
#include <unistd.h>

#include <fstream>
#include <numeric>

#include "percepta/store.hpp"
#include "support.h"

namespace percepta {
namespace {

constexpr int kScreenWidth = 900;
constexpr int kScreenHeight = 500;

/// Screens that differ in their last pixels, as by a clock.
std::vector<uint8_t> screen_at(uint8_t minute) {
  std::vector<uint8_t> pixels = noise(kScreenWidth, kScreenHeight);
  for (int y = kScreenHeight - 20; y < kScreenHeight; ++y)
    std::fill_n(&pixels[size_t{3} * (y * kScreenWidth + kScreenWidth - 40)], 3 * 40, 50 * minute);
  return pixels;
}

class PieceCache : public testing::Test {
 protected:
  void SetUp() override {
    try {
      const std::vector<uint8_t> pixels = noise(9, 9);
      open("vit", {.cache_bytes = 1}).plan_pixels(pixels.data(), 9, 9).encode();
    } catch (const Error& error) {
      ASSERT_THAT(error.what(), testing::HasSubstr("this build cannot cache"));
      GTEST_SKIP() << error.what();
    }
  }

  /// How many pieces the cache gave. The rows must be those that `plain` gives.
  static int64_t cached_pieces(const Plan& plan, const Plan& plain) {
    const Ticket ticket = plan.submit();
    EXPECT_EQ(ticket.rows().values, plain.encode().values);
    return ticket.poll().cached_pieces;
  }
};

TEST_F(PieceCache, OnlyTheTileThatChangedAndTheOverviewAreEncoded) {
  // LLaVA-NeXT mixes its tiles' rows with learned ones. The smallest budget is a pass a piece.
  for (const char* family : {"idefics3", "llava-next", "internvl"}) {
    for (const int64_t budget : {0, 1}) {
      SCOPED_TRACE(family);
      const Encoder plain = open(family);
      const Encoder encoder = open(family, {.memory_budget = budget, .cache_bytes = 1 << 24});
      const auto cached_at = [&](uint8_t minute) {
        const std::vector<uint8_t> pixels = screen_at(minute);
        return cached_pieces(encoder.plan_pixels(pixels.data(), kScreenWidth, kScreenHeight),
                             plain.plan_pixels(pixels.data(), kScreenWidth, kScreenHeight));
      };
      const auto pieces = static_cast<int64_t>(
          plain.plan_pixels(nullptr, kScreenWidth, kScreenHeight).info().piece_count);
      ASSERT_GT(pieces, 2);
      EXPECT_THAT((std::array{cached_at(0), cached_at(1), cached_at(2), cached_at(0)}),
                  testing::ElementsAre(0, pieces - 2, pieces - 2, pieces));
    }
  }
}

TEST_F(PieceCache, InputsThatAreSubmittedTogetherShareTheirPieces) {
  const Encoder plain = open("idefics3");
  const Encoder encoder = open("idefics3", {.cache_bytes = 1 << 24});
  const std::array screens{screen_at(0), screen_at(1), screen_at(2)};
  std::vector<Plan> plans;
  plans.reserve(screens.size());
  for (const auto& pixels : screens)
    plans.push_back(encoder.plan_pixels(pixels.data(), kScreenWidth, kScreenHeight));
  double flops = 0;
  const std::vector<Rows> results = Plan::encode_batch(
      plans, {.trace = [&](std::string_view, double of_step, double) { flops += of_step; }});
  const auto pieces = static_cast<double>(plans[0].info().piece_count);
  EXPECT_NEAR(flops / plans[0].info().flops, (pieces + 4) / pieces, 1e-6);
  for (size_t i = 0; i < screens.size(); ++i)
    EXPECT_EQ(results[i].values,
              plain.plan_pixels(screens[i].data(), kScreenWidth, kScreenHeight).encode().values);
}

TEST_F(PieceCache, AClipFindsTheFramesOfAnother) {
  constexpr int kSide = 64;
  const std::vector<uint8_t> pixels = noise(kSide, 8 * kSide);
  const Encoder plain = open("vit");
  const Encoder encoder = open("vit", {.cache_bytes = 1 << 24});
  const auto cached_of = [&](const std::vector<size_t>& order) {
    std::vector<const uint8_t*> frames(order.size());
    for (size_t i = 0; i < order.size(); ++i) frames[i] = &pixels[order[i] * kSide * kSide * 3];
    std::vector<double> times(order.size());
    std::iota(times.begin(), times.end(), 0);
    return cached_pieces(encoder.plan_frames(frames, times, kSide, kSide),
                         plain.plan_frames(frames, times, kSide, kSide));
  };
  EXPECT_EQ(cached_of({0, 1, 1, 2}), 0);
  EXPECT_EQ(cached_of({2, 3, 0, 4}), 2);
  EXPECT_EQ(cached_of({0, 1, 1, 2}), 4);
}

TEST_F(PieceCache, AJobHasOneUnasked) {
  const std::string photo = FIXTURES "/inputs/photo.jpg";
  const std::string retagged = testing::TempDir() + std::to_string(::getpid()) + ".jpg";
  std::ofstream(retagged, std::ios::binary)
      << std::ifstream(photo, std::ios::binary).rdbuf() << "tag";
  const Encoder encoder = open("idefics3");
  const std::vector<float> wanted = encoder.encode_file(photo).values;
  std::vector<int64_t> cached;
  Job job{.inputs = {photo, retagged}};
  job.report = [&](const Result& result) {
    EXPECT_EQ(std::vector(result.rows, result.rows + wanted.size()), wanted);
    cached.push_back(result.cached_pieces);
  };
  encode_files(encoder, job);
  EXPECT_THAT(cached, testing::ElementsAre(0, encoder.plan_file(photo).info().piece_count));
  std::filesystem::remove(retagged);
}

TEST_F(PieceCache, PooledAndPlainRowsOfOnePictureAreKeptApart) {
  const std::vector<uint8_t> pixels = noise(90, 70);
  const Encoder encoder = open("vit", {.cache_bytes = 1 << 24});
  for (const InputOptions& options : {InputOptions{}, InputOptions{.pool = true},
                                      InputOptions{.pool = true, .normalize = true}}) {
    EXPECT_EQ(cached_pieces(encoder.with(options).plan_pixels(pixels.data(), 90, 70),
                            open("vit").with(options).plan_pixels(pixels.data(), 90, 70)),
              0);
  }
}

TEST_F(PieceCache, RowsAreRightWhateverHasBeenForgotten) {
  const Encoder plain = open("idefics3");
  const auto bytes = static_cast<int64_t>(
      plain.plan_pixels(nullptr, kScreenWidth, kScreenHeight).size() * sizeof(float));
  for (const int64_t room : {int64_t{1}, bytes / 2, 2 * bytes}) {
    const Encoder encoder = open("idefics3", {.cache_bytes = room});
    for (const uint8_t minute : {0, 1, 2, 3, 0, 3, 1}) {
      const std::vector<uint8_t> pixels = screen_at(minute);
      const Plan plan = encoder.plan_pixels(pixels.data(), kScreenWidth, kScreenHeight);
      const Plan wanted = plain.plan_pixels(pixels.data(), kScreenWidth, kScreenHeight);
      cached_pieces(plan, wanted);
      EXPECT_EQ(cached_pieces(plan, wanted), plan.info().piece_count) << "the latest is kept";
    }
  }
}

}  // namespace
}  // namespace percepta

// Work that need not be done: the rows must be those of doing it.
#include "support.h"

namespace percepta {
namespace {

struct Traced {
  std::vector<float> rows;
  double flops = 0;
};

Traced traced(const Plan& plan) {
  Traced result;
  const auto add = [&](std::string_view, double flops, double) { result.flops += flops; };
  result.rows = plan.encode({.trace = add}).values;
  return result;
}

/// Every piece has the same floats but the second. With `nudges`, no two have: they differ in a
/// value too small to change a sum.
std::vector<float> floats_for(const Plan& plan, bool nudges) {
  std::vector<float> floats;
  for (size_t index = 0; index < plan.info().piece_count; ++index) {
    const percepta_piece piece = plan.pieces()[index];
    for (int i = 0; i < 3 * piece.width * piece.height; ++i)
      floats.push_back(static_cast<float>((i + (index == 1 ? 3 : 0)) % 7) / 7);
    floats.back() = nudges ? 1e-30F * static_cast<float>(index) : 0;
  }
  return floats;
}

TEST(Repeats, EqualTilesAreEncodedOnce) {
  constexpr int kWidth = 900;
  constexpr int kHeight = 500;
  // LLaVA-NeXT mixes its tiles' rows, and drops some of each. The smallest budget is a pass a
  // piece.
  for (const char* family : {"idefics3", "llava-next"}) {
    for (const int64_t budget : {0, 1}) {
      SCOPED_TRACE(family);
      const Encoder encoder = open(family, {.memory_budget = budget});
      const Plan size = encoder.plan_pixels(nullptr, kWidth, kHeight);
      const auto result_of = [&](bool nudges) {
        const std::vector<float> floats = floats_for(size, nudges);
        return traced(encoder.plan_floats(floats.data(), std::ssize(floats), kWidth, kHeight));
      };
      const Traced whole = result_of(true);
      const Traced spared = result_of(false);
      const auto pieces = static_cast<double>(size.info().piece_count);
      ASSERT_GT(pieces, 2);
      EXPECT_EQ(spared.rows, whole.rows);
      EXPECT_NEAR(spared.flops / whole.flops, 2 / pieces, 1e-6);
    }
  }
}

TEST(Repeats, BlankTilesAndSilentWindowsAreFound) {
  const std::vector<uint8_t> white(size_t{3} * 900 * 500, 255);
  const std::vector<float> silence(size_t{16000} * 120);
  for (const Plan& plan :
       {open("idefics3").plan_pixels(white.data(), 900, 500),
        open("voxtral").plan_samples(silence.data(), std::ssize(silence), 16000)}) {
    ASSERT_GT(plan.info().piece_count, 2);
    EXPECT_NEAR(
        traced(plan).flops * static_cast<double>(plan.info().piece_count) / plan.info().flops, 1,
        1e-6);
  }
}

TEST(Pooling, TheLastBlockRunsForTheClassTokenAlone) {
  const std::vector<uint8_t> pixels = noise(90, 70);
  for (const char* family : {"dinov2", "dinov3"}) {
    SCOPED_TRACE(family);
    const Traced all = traced(open(family).plan_pixels(pixels.data(), 90, 70));
    const Traced pooled = traced(open(family, {.pool = true}).plan_pixels(pixels.data(), 90, 70));
    EXPECT_EQ(pooled.rows,
              std::vector(all.rows.begin(), all.rows.begin() + std::ssize(pooled.rows)));
    EXPECT_LT(pooled.flops, 0.85 * all.flops);
  }
}

}  // namespace
}  // namespace percepta

#include <cmath>
#include <cstdlib>
#include <future>

#include "support.h"

namespace percepta {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

void expect_close(const Rows& rows, const Rows& wanted) {
  EXPECT_THAT(rows.values, testing::Pointwise(testing::FloatNear(1e-4F), wanted.values));
}

TEST(Plans, DescribeAPictureFromItsSizeAlone) {
  const Plan plan = open("qwen2-vl").plan_pixels(nullptr, 84, 56);
  EXPECT_EQ(plan.info().rows, 6);
  EXPECT_EQ(plan.info().position_count, 3);
  EXPECT_GT(plan.info().working_bytes, 0);
  EXPECT_THAT(plan.positions(), ElementsAre(0, 0, 0, 0, 0, 1, 0, 0, 2, 0, 1, 0, 0, 1, 1, 0, 1, 2));
  ASSERT_EQ(plan.parts().size(), 2);
  EXPECT_STREQ(plan.parts()[0].text, "<|vision_start|>");
  EXPECT_EQ(plan.parts()[1].first_row, 6);
  EXPECT_THAT([&] { plan.encode(); }, ThrowsMessage<Error>(HasSubstr("from a size alone")));
}

TEST(Plans, CogvlmsPatchesShareOnePosition) {
  const Plan plan = open("cogvlm").plan_pixels(nullptr, 50, 50);
  const std::vector<int32_t> positions = plan.positions();
  EXPECT_THAT(
      (std::array{positions[0], positions[3], positions[positions.size() - 4], positions.back()}),
      ElementsAre(0, 1, 1, 2));
  EXPECT_EQ(plan.info().position_count, 3);
}

TEST(Plans, SayWhatTheLanguageModelMustDo) {
  EXPECT_EQ(open("gemma3").info().picture->non_causal, 1);
  EXPECT_EQ(open("llava").info().picture->non_causal, 0);
  EXPECT_EQ(open("qwen3-vl").info().picture->deepstack, 2);
  const Plan plan = open("mllama").plan_pixels(nullptr, 84, 84);
  EXPECT_EQ(plan.info().tower->cross_attention, 1);
  EXPECT_EQ(plan.info().padding_rows, 3 * 37);
}

TEST(Towers, SayWhichLimitsTheyTake) {
  const auto limits_of = [](const char* family) {
    const Encoder encoder = open(family);
    return std::pair(encoder.info().picture->takes_min_tokens,
                     encoder.info().picture->lowest_max_tokens);
  };
  EXPECT_EQ(limits_of("qwen2-vl"), std::pair(1, 1));
  EXPECT_EQ(limits_of("idefics3"), std::pair(0, 16));
  EXPECT_EQ(limits_of("gemma3"), std::pair(0, 0));
}

TEST(Plans, OutliveTheirEncoder) {
  const std::vector<uint8_t> pixels = noise(30, 20);
  const Plan plan = open("llava").plan_pixels(pixels.data(), 30, 20);
  EXPECT_EQ(plan.encode().count, plan.info().rows);
}

TEST(Inputs, AStrideSkipsTheGaps) {
  const Encoder encoder = open("llava");
  const std::vector<uint8_t> wide = noise(50, 20);
  std::vector<uint8_t> dense;
  for (ptrdiff_t y = 0; y < 20; ++y)
    dense.insert(dense.end(), wide.begin() + y * 150, wide.begin() + y * 150 + 90);
  EXPECT_EQ(encoder.plan_pixels(wide.data(), 30, 20, 150).encode().values,
            encoder.plan_pixels(dense.data(), 30, 20).encode().values);
}

TEST(Inputs, NormalisedFloatsEqualTheirPixels) {
  constexpr size_t kSide = 168;
  const Encoder encoder = open("gemma3");
  const std::vector<uint8_t> pixels = noise(kSide, kSide);
  std::vector<float> planes(pixels.size());
  for (size_t i = 0; i < pixels.size(); ++i)
    planes[i % 3 * kSide * kSide + i / 3] = static_cast<float>(pixels[i]) / 127.5F - 1;
  expect_close(encoder.plan_floats(planes.data(), std::ssize(planes), kSide, kSide).encode(),
               encoder.plan_pixels(pixels.data(), kSide, kSide).encode());
  EXPECT_THAT([&] { encoder.plan_floats(planes.data(), 5, kSide, kSide); },
              ThrowsMessage<Error>(HasSubstr("5 floats")));
}

TEST(Inputs, SamplesArePlannedByTheirLength) {
  const Encoder encoder = open("qwen2-audio");
  EXPECT_EQ(encoder.plan_samples(nullptr, 88200, 44100).info().rows, 50);
  std::vector<float> samples(16000, 0.1F);
  EXPECT_EQ(encoder.plan_samples(samples.data(), 16000, 16000).encode().count, 25);
  samples[7] = NAN;
  EXPECT_THAT([&] { encoder.plan_samples(samples.data(), 16000, 16000); },
              ThrowsMessage<Error>(HasSubstr("NaN")));
}

TEST(Batches, RowsDoNotDependOnTheirMatesOrTheBudgetInAnyPrecision) {
  const std::vector<std::pair<int, int>> sizes{{90, 40}, {33, 210}, {400, 300}, {64, 64}};
  const auto rows_of = [&](const char* family, percepta_precision precision, int64_t budget) {
    const Encoder encoder = open(family, {.precision = precision, .memory_budget = budget});
    std::vector<std::vector<uint8_t>> pictures;
    std::vector<Plan> plans;
    for (const auto& [width, height] : sizes) {
      const std::vector<uint8_t>& pixels = pictures.emplace_back(noise(width, height));
      const std::vector<float> samples(pixels.begin(), pixels.end());
      plans.push_back(encoder.info().picture != nullptr
                          ? encoder.plan_pixels(pixels.data(), width, height)
                          : encoder.plan_samples(samples.data(), std::ssize(samples), 16000));
    }
    return Plan::encode_batch(plans);
  };
  percepta_modality modality = PERCEPTA_PICTURE;
  for (size_t index = 0; const char* family = percepta_family(index, &modality); ++index) {
    if (modality == PERCEPTA_TEXT) continue;  // test_text.py has the same for those.
    for (const auto& [name, precision] : precisions()) {
      if (precision == PERCEPTA_PRECISION_AUTO) continue;
      const std::vector<Rows> alone = rows_of(family, precision, 1);
      const std::vector<Rows> together = rows_of(family, precision, int64_t{1} << 32);
      for (size_t i = 0; i < sizes.size(); ++i)
        EXPECT_TRUE(together[i].values == alone[i].values) << family << ' ' << name << ' ' << i;
    }
  }
}

TEST(InputOptions, GiveTheRowsOfAnEncoderThatWasOpenedWithThem) {
  const std::vector<uint8_t> pixels = noise(300, 200);
  const auto plan = [&](const Encoder& with) { return with.plan_pixels(pixels.data(), 300, 200); };
  const Encoder qwen = open("qwen2-vl", {.max_tokens = 6});
  const std::vector<Rows> mixed =
      Plan::encode_batch({plan(qwen), plan(qwen.with({.max_tokens = 30})),
                          plan(qwen.with({.min_tokens = 200})), plan(qwen.with({}))});
  EXPECT_EQ(mixed[0].count, 6);
  EXPECT_EQ(mixed[1].values, plan(open("qwen2-vl", {.max_tokens = 30})).encode().values);
  EXPECT_EQ(mixed[2].values, plan(open("qwen2-vl", {.min_tokens = 200})).encode().values);
  EXPECT_EQ(mixed[3].values, plan(open("qwen2-vl")).encode().values);

  const Encoder clip = open("clip");
  const Encoder pooling = open("clip", {.pool = true});
  const std::vector<Rows> both = Plan::encode_batch({plan(clip.with({.pool = true})), plan(clip)});
  EXPECT_EQ(both[0].values, plan(pooling).encode().values);
  EXPECT_EQ(both[1].values, plan(pooling.with({})).encode().values);
  EXPECT_EQ(clip.with({.pool = true}).info().picture->width, both[0].width);
  EXPECT_EQ(clip.with({.pool = true}).fingerprint(), pooling.fingerprint());
}

TEST(InputOptions, ThatAModelLacksAreRefused) {
  EXPECT_THAT([] { open("llava").with({.max_tokens = 5}); },
              ThrowsMessage<Error>(HasSubstr("no adjustable upper limit")));
  EXPECT_THAT([] { open("llava").with({.pool = true}); },
              ThrowsMessage<Error>(HasSubstr("no pooled output")));
  EXPECT_THAT([] { open("internvl").with({.max_tokens = 5}); },
              ThrowsMessage<Error>(HasSubstr("at least 9 rows")));
}

TEST(Names, AreListedByTheLibrary) {
  EXPECT_THAT(precisions(),
              testing::IsSupersetOf({testing::Pair("auto", PERCEPTA_PRECISION_AUTO),
                                     testing::Pair("int8", PERCEPTA_PRECISION_INT8)}));
  EXPECT_THAT(modalities(), testing::IsSupersetOf({testing::Pair("picture", PERCEPTA_PICTURE),
                                                   testing::Pair("sound", PERCEPTA_SOUND)}));
  const Encoder encoder = open("whisper");
  EXPECT_EQ(encoder.tower(PERCEPTA_PICTURE), nullptr);
  EXPECT_EQ(encoder.tower(PERCEPTA_SOUND)->sample_rate, 16000);
}

TEST(Encoding, OneModelServesEightThreads) {
  const Encoder encoder = open("qwen2.5-vl");
  const auto encode = [](const Encoder& with, int width) {
    const std::vector<uint8_t> pixels = noise(width, 120);
    return with.plan_pixels(pixels.data(), width, 120).encode().values;
  };
  std::vector<std::future<std::vector<float>>> results(8);
  for (int i = 0; i < 8; ++i)
    results[i] = std::async(std::launch::async, encode, encoder, 100 + 30 * (i / 2));
  for (int i = 0; i < 8; ++i)
    EXPECT_EQ(results[i].get(), encode(open("qwen2.5-vl"), 100 + 30 * (i / 2)));
}

TEST(Encoding, ProgressRisesAndCancellingDoesNoHarm) {
  const std::vector<uint8_t> pixels = noise(300, 200);
  const Plan plan = open("idefics3").plan_pixels(pixels.data(), 300, 200);
  std::vector<double> shares;
  const Rows before =
      plan.encode({.progress = [&](double done) { return shares.push_back(done), true; }});
  EXPECT_TRUE(std::is_sorted(shares.begin(), shares.end()));
  EXPECT_THAT((std::array{shares.front(), shares.back()}), ElementsAre(0, 1));
  EXPECT_THAT([&] { plan.encode({.progress = [](double done) { return done < 0.5; }}); },
              fails_with(PERCEPTA_ERROR_CANCELLED));
  EXPECT_THROW(plan.encode({.progress = [](double) -> bool { throw std::domain_error("mine"); }}),
               std::domain_error);
  EXPECT_EQ(plan.encode().values, before.values);
}

TEST(Encoding, EveryDeviceSurvivesCancellingAndChangingShapes) {
  const std::vector<uint8_t> pixels = noise(90, 90);
  for (const percepta_device_info& device : devices()) {
    SCOPED_TRACE(device.name);
    const Encoder encoder = open("qwen3-vl", {.device = device.name, .memory_budget = 1});
    const std::vector plans{encoder.plan_pixels(pixels.data(), 90, 90),
                            encoder.plan_pixels(pixels.data(), 30, 200)};
    const std::vector<Rows> before = Plan::encode_batch(plans);
    double flops = 0;
    plans[0].encode({.trace = [&](std::string_view, double of_step, double) { flops += of_step; }});
    EXPECT_EQ(flops, plans[0].info().flops);
    const Hooks cancelling{.progress = [](double done) { return done < 0.2; },
                           .trace = [](std::string_view, double, double) {}};
    EXPECT_THROW(Plan::encode_batch(plans, cancelling), Error);
    for (size_t i = 0; i < plans.size(); ++i) EXPECT_EQ(plans[i].encode().values, before[i].values);
  }
}

TEST(Encoding, AProgramThatStillAsksForOnednnRuns) {
  const std::vector<uint8_t> pixels = noise(30, 20);
  const auto rows_on = [&](const char* device) {
    return open("llava", {.device = device}).plan_pixels(pixels.data(), 30, 20).encode();
  };
  const Rows wanted = rows_on("reference");
  ::setenv("PERCEPTA_PRODUCTS", "onednn", 1);
  expect_close(rows_on(devices().front().name), wanted);
  ::unsetenv("PERCEPTA_PRODUCTS");
}

TEST(Encoding, WarningsGoToTheLog) {
  std::string logged;
  open("qwen2-audio",
       {.log = [&](percepta_log_level, std::string_view message) { logged += message; }})
      .plan_samples(nullptr, int64_t{42} * 16000, 16000);
  EXPECT_THAT(logged, HasSubstr("the last 12.00 s are discarded"));
}

TEST(Arguments, AreCheckedRatherThanTrusted) {
  percepta_encoder* handle = nullptr;
  EXPECT_EQ(percepta_open(nullptr, nullptr, &handle), PERCEPTA_ERROR_ARGUMENT);
  EXPECT_EQ(percepta_encode(nullptr, nullptr, 0, nullptr), PERCEPTA_ERROR_ARGUMENT);
  const percepta_options unsized{};
  EXPECT_EQ(percepta_open("model", &unsized, &handle), PERCEPTA_ERROR_ARGUMENT);
  EXPECT_THAT(percepta_last_error(), HasSubstr("struct_size"));
  const std::vector<uint8_t> pixels = noise(9, 9);
  const Plan plan = open("llava").plan_pixels(pixels.data(), 9, 9);
  std::vector<float> rows(plan.size() - 1);
  EXPECT_EQ(percepta_encode(plan.get(), rows.data(), rows.size(), nullptr),
            PERCEPTA_ERROR_ARGUMENT);
  EXPECT_THAT([&] { Plan::encode_batch({plan, open("llava").plan_pixels(pixels.data(), 9, 9)}); },
              ThrowsMessage<Error>(HasSubstr("one encoder")));
  EXPECT_THAT([] { open("llava", {.threads = -1}); }, ThrowsMessage<Error>(HasSubstr("threads")));
}

TEST(Arguments, AnOlderCallersShorterOptionsWork) {
  percepta_options options{};
  options.struct_size = offsetof(percepta_options, min_tokens);
  options.threads = 3;
  options.min_tokens = -1;  // Beyond the size given, and so never read.
  percepta_encoder* handle = nullptr;
  ASSERT_EQ(percepta_open(FIXTURES "/llava/mmproj.gguf", &options, &handle), PERCEPTA_OK);
  EXPECT_EQ(percepta_describe(handle)->threads, 3);
  percepta_close(handle);
}

}  // namespace
}  // namespace percepta

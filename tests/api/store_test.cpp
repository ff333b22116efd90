// Jobs and search through the C++ interface.
#include "percepta/store.hpp"

#include <unistd.h>

#include "support.h"

namespace percepta {
namespace {

TEST(Store, AJobIsRunResumedReadAndSearched) {
  const std::filesystem::path folder = testing::TempDir() + std::to_string(::getpid()) + "-store";
  const std::string output = folder / "all.npy";
  const std::vector<std::string> inputs{FIXTURES "/inputs/small.png", FIXTURES "/inputs/tall.png"};
  const Encoder encoder = open("vit", {.pool = true});
  try {
    encoder.plan_file(inputs[0]);
  } catch (const Error& error) {
    ASSERT_THAT(error.what(), testing::HasSubstr("PERCEPTA_IO"));
    GTEST_SKIP() << error.what();
  }
  Job job{.inputs = inputs, .output = output};
  job.report = [](const Result& result) { throw std::out_of_range(result.input); };
  EXPECT_THROW(encode_files(encoder, job), std::out_of_range);
  job.report = [&](const Result& result) {
    EXPECT_EQ(result.input, inputs[1]);
    EXPECT_EQ(result.plan.value().info().rows, 1);
  };
  const percepta_job_summary summary = encode_files(encoder, job);
  EXPECT_EQ(summary.encoded, 1);
  EXPECT_EQ(summary.finished_before, 1);
  EXPECT_EQ(describe_output(output).precision, PERCEPTA_PRECISION_F32);

  const std::vector<float> query = encoder.encode_file(inputs[1]).values;
  const auto stored = read_stored(output);
  EXPECT_EQ(std::vector(stored->values + stored->width, stored->values + 2 * stored->width), query);
  const Index index(output);
  const std::vector<Hit> hits = index.search(encoder, {.wanted = {query}, .count = 1});
  ASSERT_EQ(hits.size(), 1);
  EXPECT_EQ(hits[0].input, inputs[1]);
  EXPECT_GT(hits[0].score, 0.9999);
  EXPECT_EQ(index.at(hits[0].row).input, inputs[1]);
  EXPECT_EQ(index.search(encoder, {.like_row = 0}).front().input, inputs[0]);
  EXPECT_THAT(index.preview(0, 16), testing::StartsWith("\xFF\xD8"));
  EXPECT_THAT(index.duplicates(), testing::IsEmpty());
  EXPECT_THROW(index.duplicates(0, [](double) { throw std::out_of_range(""); }), std::out_of_range);
  EXPECT_THAT([&] { index.at(2); }, fails_with(PERCEPTA_ERROR_ARGUMENT));
  EXPECT_THAT([&] { index.search(encoder, {.unwanted = {query}}); },
              fails_with(PERCEPTA_ERROR_ARGUMENT));
  EXPECT_THAT([&] { index.search(open("dinov2"), {.wanted = {query}}); },
              fails_with(PERCEPTA_ERROR_INPUT));
  std::filesystem::remove_all(folder);
}

}  // namespace
}  // namespace percepta

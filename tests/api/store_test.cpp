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
  EXPECT_THAT(
      index.search(encoder, query, 1),
      testing::ElementsAre(testing::FieldsAre(inputs[1], 1, testing::Gt(0.9999), std::nullopt)));
  EXPECT_THAT([&] { index.search(open("dinov2"), query); }, fails_with(PERCEPTA_ERROR_INPUT));
  std::filesystem::remove_all(folder);
}

}  // namespace
}  // namespace percepta

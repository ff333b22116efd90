#include <cmath>
#include <numeric>

#include "api/support.h"

namespace percepta {
namespace {

using testing::ElementsAreArray;

class Text : public testing::Test {
 protected:
  void SetUp() override {
    // A build without the tokenizers' libraries says so, and only then is there nothing to test.
    if (encoder_.info().text != nullptr) return;
    ASSERT_THAT([&] { encoder_.plan_text(""); },
                testing::ThrowsMessage<Error>(testing::HasSubstr("PERCEPTA_TEXT")));
    GTEST_SKIP();
  }

  const Encoder& encoder() const { return encoder_; }

 private:
  Encoder encoder_ = open("text/clip", {.pool = true, .cache_bytes = 1 << 20});
};

TEST_F(Text, IsGivenByItsSizeAndDescribedByItsTokens) {
  const Plan plan = encoder().plan_text(std::string_view("a red kite flies", 10));
  EXPECT_EQ(plan.info().modality, PERCEPTA_TEXT);
  EXPECT_EQ(plan.info().tower, encoder().info().text);
  EXPECT_EQ(plan.tokens(), encoder().plan_text("A  red kite").tokens());
  std::vector<int32_t> ids(plan.info().token_count);
  plan.decode(ids.data(), ids.size() * sizeof(int32_t));
  EXPECT_THAT(ids, ElementsAreArray(plan.tokens()));
  EXPECT_EQ(encoder().plan_text({}).info().token_count, 2);
  EXPECT_GT(encoder().plan_text(std::string_view("a\0a", 3)).info().token_count, 3);
  EXPECT_THAT([&] { encoder().plan_text("\xff"); }, fails_with(PERCEPTA_ERROR_INPUT));
}

TEST_F(Text, SharesABatchWithPicturesAndTheCacheTellsUnitVectorsApart) {
  const std::vector<uint8_t> pixels = noise(50, 40);
  const Encoder unit = encoder().with({.pool = true, .normalize = true});
  const std::vector<Rows> rows =
      Plan::encode_batch({encoder().plan_text("a cat"), unit.plan_pixels(pixels.data(), 50, 40),
                          unit.plan_text("a cat")});
  const auto length = [](const Rows& one) {
    return std::sqrt(std::inner_product(one.values.begin(), one.values.end(), one[0], 0.0));
  };
  EXPECT_GT(length(rows[0]), 2);
  EXPECT_NEAR(length(rows[1]), 1, 1e-6);
  for (int64_t i = 0; i < rows[0].width; ++i)
    EXPECT_NEAR(rows[2][0][i], rows[0][0][i] / length(rows[0]), 1e-6);
  EXPECT_THAT([&] { encoder().with({.normalize = true}); }, fails_with(PERCEPTA_ERROR_ARGUMENT));
}

}  // namespace
}  // namespace percepta

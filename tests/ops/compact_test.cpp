// Weights that stay as narrow as their file must give the very bits that floats would.
#include <unistd.h>

#include <filesystem>

#include "harness.h"
#include "nn/binder.h"
#include "nn/weights.h"

namespace percepta::testing {
namespace {

/// `values`, by way of a file of that type.
Weight stored_as(std::string_view type, const Weight& values) {
  const formats::Encoding* encoding = formats::encoding_named(type);
  std::string bytes(encoding->bytes_of(values->size()), 0);
  encoding->encode(values->values().data(), values->size() / encoding->block_values,
                   reinterpret_cast<std::byte*>(bytes.data()));
  const std::filesystem::path path =
      fmt::format("{}percepta-{:x}", ::testing::TempDir(), std::random_device()());
  write_file(path, {bytes});
  const auto file = std::make_shared<const File>(File::for_seeking(path));
  std::filesystem::remove(path);
  return nn::weight_of({.shape = {values->size()}, .encoding = encoding, .file = file},
                       values->columns);
}

using Layer = std::function<Value(Value x, const std::vector<Weight>& weights)>;

Value plain(Value x, const std::vector<Weight>& weights) { return linear(x, {weights[0]}); }

Value gated(Value x, const std::vector<Weight>& weights) {
  return activate(linear(x, {weights[0]}), graph::Activation::kSilu) * linear(x, {weights[1]});
}

class CompactWeights : public Ops {
 protected:
  /// `share` is how much of the memory of floats they take, where they can stay compact.
  static void expect_same_bits(double share, const std::vector<Weight>& weights,
                               const Layer& layer = plain) {
    const auto run = [&](const std::vector<Weight>& given) {
      const auto device = backend();
      Weight x;
      const std::vector<float> result = result_on(*device, [&](Maker& make) {
        x = make.weight(7, given[0]->columns);
        return layer(make.graph.constant(x), given);
      });
      return std::pair(result, device->weight_bytes() - x->size() * bytes_of(graph::Type::kF32));
    };
    std::vector<Weight> floats = weights;
    for (Weight& weight : floats) weight = nn::mapped(weight, std::identity());
    const auto [wanted, most] = run(floats);
    const auto [result, bytes] = run(weights);
    EXPECT_EQ(result, wanted);
    EXPECT_NEAR(bytes, (backend()->keeps_weights_compact() ? share : 1) * most,
                ::sysconf(_SC_PAGESIZE));
  }

  Weight matrix(std::string_view type, int64_t rows, int64_t columns) {
    return stored_as(type, make_.weight(rows, columns));
  }

 private:
  Maker make_;
};

TEST_P(CompactWeights, OfEveryType) {
  for (const char* type : {"F16", "BF16"}) {
    SCOPED_TRACE(type);
    expect_same_bits(0.5, {matrix(type, 275, 550)});
  }
  for (const char* type :
       {"Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K"}) {
    SCOPED_TRACE(type);
    // Rows that start inside a block, and a depth of two K blocks.
    expect_same_bits(0.375, {matrix(type, 80, 272)});
  }
}

TEST_P(CompactWeights, RowsThatFillNoWholeWordsOrGroupsAreFloats) {
  expect_same_bits(1, {matrix("F16", 20, 131)});
  expect_same_bits(1, {matrix("Q8_0", 20, 136)});
}

TEST_P(CompactWeights, SurviveRearrangedAndScaledRows) {
  for (const auto& [type, share] : {std::pair("F16", 0.5), {"Q5_1", 0.375}}) {
    const Weight all = nn::stacked({matrix(type, 100, 64), matrix(type, 200, 64)});
    const Weight scales = Maker().weight(1, 300);
    for (const Weight& weight :
         {all, nn::rows_of(all, {90, 33}), nn::with_rows(all, [](int64_t r) { return 299 - r; }),
          nn::with_rows_scaled(all, scales), nn::with_rows_scaled(all, nn::filled(1, 1, 0.3F))}) {
      expect_same_bits(share, {weight});
    }
  }
}

TEST_P(CompactWeights, UnlikePartsAreFloats) {
  const Weight half = matrix("F16", 150, 64);
  const Weight scale = nn::filled(1, 1, 0.3F);
  const Weight scaled = nn::with_rows_scaled(half, scale);
  expect_same_bits(0.5, {half, matrix("F16", 150, 64)}, gated);
  for (const Weight& other : {matrix("BF16", 150, 64), scaled}) {
    expect_same_bits(1, {half, other}, gated);
    expect_same_bits(1, {nn::stacked({half, other})});
  }
  expect_same_bits(1, {nn::with_rows_scaled(scaled, scale)});
}

TEST_P(CompactWeights, KeepSubnormalsAndNan) {
  expect_same_bits(0.5, {stored_as("F16", Maker().weight(16, 64, 1e-6F))});
  const std::vector<float> values = result_on(*backend(), [](Maker& make) {
    return linear(make.matrix(1, 64), {stored_as("F16", nn::filled(16, 64, NAN))});
  });
  for (const float value : values) EXPECT_TRUE(std::isnan(value));
}

INSTANTIATE_TEST_SUITE_P(Device, CompactWeights, ::testing::Values(Precision::kF32));

}  // namespace
}  // namespace percepta::testing

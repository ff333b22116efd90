#include "harness.h"
#include "nn/weights.h"

namespace percepta::testing {
namespace {

TEST_P(Ops, Norms) {
  for (const int width : {2, 15, 64, 1153}) {
    for (const auto kind : {graph::NormKind::kLayer, graph::NormKind::kRms}) {
      expect_as_defined([&](Maker& make) {
        return norm(make.matrix(7, width),
                    {kind, 1e-5F, make.weight(1, width), make.weight(1, width)});
      });
      expect_as_defined([&](Maker& make) { return norm(make.matrix(7, width), {kind, 0.5F}); });
    }
  }
}

TEST_P(Ops, MoreRowsThanAGpuHasGroupsOfThreads) {
  expect_as_defined([](Maker& make) {
    const int side = 260;
    const Value x = norm(make.matrix(side * side, 4), {graph::NormKind::kRms, 1e-5F});
    const graph::Window window{{{side, side}}, {3, 1}, 1, {1, 0}, {1, 0}};
    return convolve(convolve_depthwise(x, window, {make.weight(3, 4)}), window, make.affine(4, 12));
  });
}

TEST_P(Ops, SumsAndProductsOfMatricesAndRows) {
  expect_as_defined([](Maker& make) {
    return (make.matrix(900, 45) + make.matrix(1, 45)) * make.matrix(900, 45) * make.matrix(1, 45);
  });
}

TEST_P(Ops, MovingRowsAndColumns) {
  expect_as_defined([](Maker& make) {
    const Value x = linear(make.matrix(36, 10), make.affine(22, 10));
    const Value picked =
        gather(std::array{slice(x, 3, 11), make.matrix(2, 11)}, {37, 0, 35, 35, 36, 4});
    const Value pooled = nn::average_pool(x, {{6, 6}}, {2, 3});
    return linear(reshape(join(std::array{picked, pooled}), 66), make.affine(5, 66));
  });
}

TEST_P(Ops, PatchesOfPixelsAndOfFloats) {
  std::vector<uint8_t> pixels(size_t{40} * 20 * kRgb);
  std::mt19937 random(1);
  for (uint8_t& value : pixels) value = random();
  const std::vector<float> floats = Maker().weight(kRgb, int64_t{14} * 7)->values();
  const std::array<PieceData, 2> pieces{
      ImageView{pixels.data(), {40, 20}, int64_t{40} * kRgb}.crop({{3, 1}, {30, 15}}),
      FloatView{floats.data(), {14, 7}, 14, 1, int64_t{14} * 7}};
  expect_as_defined(
      [](Maker& make) {
        return make.graph.patches(
            {{{30, 15}, {14, 7}}, 7, {{0.1F, 0.5F, 0.9F}, {0.2F, 0.3F, 0.4F}}});
      },
      pieces);
}

TEST_P(Ops, TheTwoGelusAreToldApart) {
  const auto at_minus_two = [](backends::Backend& device, graph::Activation activation) {
    return result_on(device, [&](Maker& make) {
      return activate(make.graph.constant(nn::filled(1, 1, -2)), activation);
    })[0];
  };
  for (const auto& device : {backends::reference::make_backend(), backend()}) {
    EXPECT_NEAR(at_minus_two(*device, graph::Activation::kGelu), -0.04550026, 1e-6);
    EXPECT_NEAR(at_minus_two(*device, graph::Activation::kGeluTanh), -0.04540231, 1e-6);
    EXPECT_NEAR(at_minus_two(*device, graph::Activation::kQuickGelu), -0.06434138, 1e-6);
  }
}

}  // namespace
}  // namespace percepta::testing

#include "harness.h"
#include "nn/weights.h"

namespace percepta::testing {
namespace {

TEST_P(Ops, Norms) {
  for (const int width : {2, 15, 64, 1153, 1280, 2044, 2052}) {
    for (const auto kind : {graph::NormKind::kLayer, graph::NormKind::kRms}) {
      expect_as_defined([&](Maker& make) {
        return norm(make.matrix(7, width),
                    {kind, 1e-5F, make.weight(1, width), make.weight(1, width)});
      });
      expect_as_defined([&](Maker& make) { return norm(make.matrix(7, width), {kind, 0.5F}); });
    }
  }
}

TEST_P(Ops, CumulativeNormsStartAnewInEachSequence) {
  for (const int width : {3, 64, 301}) {
    expect_as_defined([&](Maker& make) {
      const Value drift = make.graph.constant(
          nn::generated(120, width, [](int64_t row, int64_t) { return std::sin(row / 9.0); }));
      return cumulative_norm(make.matrix(120, width) + drift,
                             {{{0, 1}, {1, 100}, {101, 19}}, 1e-3F});
    });
  }
}

TEST_P(Ops, SoftmaxOfEachRow) {
  for (const int width : {1, 7, 348}) {
    // The shift would overflow the exponential, and must not meet the padding of a row's end.
    for (const float shift : {0.0F, 200.0F, -200.0F}) {
      expect_as_defined([&](Maker& make) {
        return softmax(make.matrix(9, width) + make.graph.constant(nn::filled(1, width, shift)));
      });
    }
  }
}

TEST_P(Ops, RoutesToTheBestExperts) {
  for (const int experts : {1, 4, 70}) {
    expect_as_defined([&](Maker& make) {
      const Value scores = activate(make.matrix(33, experts), graph::Activation::kSigmoid);
      return route(scores, {2, make.weight(1, experts, 0.1F)});
    });
  }
  const std::vector<float> among_equals = result_on(*backend(), [](Maker& make) {
    return route(make.graph.constant(nn::filled(1, 3, 1)), {2, nn::filled(1, 3, 0)});
  });
  EXPECT_EQ(among_equals, (std::vector<float>{0.5, 0.5, 0}));
}

TEST_P(Ops, AMixtureOfExperts) {
  // The bias leaves the first expert no row, and gives the last all, in more than one batch.
  for (const int rows : {1, 230}) {
    const Build build = [&](Maker& make) {
      graph::Experts experts{.ones = nn::filled(67, 1, 1)};
      for (int i = 0; i < 5; ++i)
        experts.members.push_back({make.affine(70, 67), make.affine(70, 67), make.affine(67, 70)});
      const Weight bias = nn::generated(1, 5, [](int64_t, int64_t i) {
        return i == 0 ? -1 : i == 4 ? 1 : 0;
      });
      const Value shares =
          route(activate(make.matrix(rows, 5), graph::Activation::kSigmoid), {2, bias});
      return mix(make.matrix(rows, 67), shares, {std::make_shared<graph::Experts>(experts), 2});
    };
    expect_as_defined(build, {}, 2);
  }
}

TEST_P(Ops, ClampsAroundALinear) {
  const auto between = [](float low, float high) {
    return graph::Clamp{nn::filled(1, 1, low), nn::filled(1, 1, high)};
  };
  expect_as_defined([&](Maker& make) {
    const Value x = make.matrix(21, 131) + make.matrix(21, 131);
    const Value y = linear(clamp(x, between(-1, 0.5F)), make.affine(131, 131));
    return x + clamp(y, between(-INFINITY, 1));
  });
  const std::vector<float> values = result_on(*backend(), [&](Maker& make) {
    return clamp(make.graph.constant(nn::filled(1, 1, NAN)), between(0, 1));
  });
  EXPECT_TRUE(std::isnan(values[0]));
}

TEST_P(Ops, TokensAreRowsOfATableThatIsNeverLoaded) {
  const std::vector<int32_t> first{7, 0, 999'999};
  const std::vector<int32_t> second{7, 12};
  const Build build = [](Maker& make) {
    return make.graph.tokens({{3, 2}, nn::generated(1'000'000, 2, [](int64_t id, int64_t column) {
                                return column == 0 ? id : -1;
                              })});
  };
  const auto device = backend();
  EXPECT_EQ(result_on(*device, build, std::array<PieceData, 2>{first, second}),
            (std::vector<float>{7, -1, 0, -1, 999'999, -1, 7, -1, 12, -1}));
  EXPECT_EQ(device->weight_bytes(), 0);
  const std::vector<int32_t> beyond{1, 1'000'000};
  EXPECT_THROW(result_on(*device, build, std::array<PieceData, 2>{first, beyond}), Failure);
}

TEST_P(Ops, MoreRowsThanAGpuHasGroupsOfThreads) {
  expect_as_defined([](Maker& make) {
    const int side = 260;
    const Value x = norm(make.matrix(side * side, 4), {graph::NormKind::kRms, 1e-5F});
    const graph::ConvWindow window{{{side, side}}, {3, 1}, 1, {1, 0}, {1, 0}};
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
      FloatView{floats.data(), kRgb, {14, 7}, 14, 1, int64_t{14} * 7}};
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

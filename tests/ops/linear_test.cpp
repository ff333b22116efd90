#include "base/isa.h"
#include "harness.h"
#include "nn/weights.h"

namespace percepta::testing {
namespace {

using graph::Activation;

TEST_P(Ops, LinearsOfAwkwardShapes) {
  for (const int rows : {1, 5, 6, 7, 97, 300}) {
    for (const auto& shape : {std::pair(1, 1), {17, 3}, {64, 128}, {257, 131}, {40, 1100}}) {
      SCOPED_TRACE(fmt::format("{} x {} x {}", rows, shape.first, shape.second));
      expect_as_defined([&](Maker& make) {
        return linear(make.matrix(rows, shape.second), make.affine(shape.first, shape.second));
      });
    }
  }
}

TEST_P(Ops, LongRowsThroughAGateAndBack) {
  // Several blocks of rows and K blocks, none of them whole.
  expect_as_defined([](Maker& make) {
    const Value x = make.matrix(331, 3210) + make.matrix(331, 3210);
    const Value gate = activate(linear(x, make.affine(40, 3210)), Activation::kSilu);
    return x + linear(gate * linear(x, make.affine(40, 3210)), make.affine(3210, 40));
  });
}

TEST_P(Ops, WideResultsAreSlicedReshapedAndConvolved) {
  // Rows as wide as these may lie apart in memory.
  const auto wide = [](Maker& make) { return linear(make.matrix(36, 20), make.affine(320, 20)); };
  const graph::ConvWindow window{{{6, 6}}, {3, 3}, 1, {1, 1}, {1, 1}};
  for (const Build& build : std::vector<Build>{
           [&](Maker& make) { return linear(wide(make), make.affine(9, 320)); },
           [&](Maker& make) { return linear(slice(wide(make), 7, 300), make.affine(9, 300)); },
           [&](Maker& make) { return linear(reshape(wide(make), 640), make.affine(9, 640)); },
           [&](Maker& make) { return convolve(wide(make), window, make.affine(9, 9 * 320)); },
           [&](Maker& make) { return wide(make) + activate(wide(make), Activation::kRelu); }}) {
    expect_as_defined(build);
  }
}

TEST_P(Ops, NanStaysInItsRowOfALinear) {
  const std::vector<float> values = result_on(*backend(), [](Maker& make) {
    const Weight x = nn::generated(2, 130, [](int64_t row, int64_t) { return row == 1 ? NAN : 1; });
    return linear(make.graph.constant(x), make.affine(16, 130));
  });
  for (size_t i = 0; i < values.size(); ++i) EXPECT_EQ(std::isnan(values[i]), i >= 16) << i;
}

TEST_P(Ops, ARowOfALinearDoesNotDependOnItsNeighbour) {
  const auto first_row = [](float neighbour) {
    std::vector<float> values = result_on(*backend(), [&](Maker& make) {
      const Weight x = nn::generated(2, 400, [&](int64_t row, int64_t column) {
        return row == 0      ? static_cast<float>(std::sin(column * column))
               : column == 5 ? neighbour
                             : 0;
      });
      return linear(make.graph.constant(x), make.affine(40, 400));
    });
    values.resize(40);
    return values;
  };
  // An integer may take its bits from a NaN's payload.
  for (const float neighbour : {1e6F, INFINITY, std::bit_cast<float>(0x7FC07FFFU)})
    EXPECT_EQ(first_row(neighbour), first_row(0)) << neighbour;
}

TEST_P(Ops, ActivationsAloneAndFused) {
  for (int kind = 1; kind <= static_cast<int>(Activation::kHardSwish); ++kind) {
    SCOPED_TRACE(kind);
    const auto activation = static_cast<Activation>(kind);
    for (const float scale : {1.0F, 40.0F})
      expect_as_defined(
          [&](Maker& make) { return activate(make.matrix(9, 37, scale), activation); });
    expect_as_defined([&](Maker& make) {
      return activate(linear(make.matrix(20, 130), make.affine(37, 130)), activation);
    });
  }
}

TEST_P(Ops, GatedMlpWithResidual) {
  expect_as_defined([](Maker& make) {
    const Value x = make.matrix(210, 136) + make.matrix(210, 136);
    const Value gate = activate(linear(x, make.affine(300, 136)), Activation::kSilu);
    const Value inner = gate * linear(x, make.affine(300, 136));
    return x + linear(inner, make.affine(136, 300));
  });
}

TEST_P(Ops, MlpsOfAWidthThatAGpuPads) {
  // The sigmoid is not zero in the padding. There are more rows than one group of a GPU's tiles.
  for (const auto activation : {Activation::kNone, Activation::kGeluTanh, Activation::kSigmoid}) {
    expect_as_defined([&](Maker& make) {
      const Value x = make.matrix(1030, 24) + make.matrix(1030, 24);
      return x +
             linear(activate(linear(x, make.affine(131, 24)), activation), make.affine(24, 131));
    });
  }
}

TEST_P(Ops, MlpsOnEachOfAGpusTiles) {
  // Each shape of tile is the best for one of these: on 132 multiprocessors with the many rows, and
  // on the emulation's four with the few.
  const int many = device() == "cuda" && backend()->kernels().find("wgmma") != std::string::npos
                       ? 66 * 256
                       : 512;
  for (const auto& [rows, width] :
       {std::pair(many, 120), {many, 144}, {many, 152}, {many, 184}, {200, 56}}) {
    for (const auto activation : {Activation::kNone, Activation::kGelu, Activation::kQuickGelu}) {
      SCOPED_TRACE(fmt::format("{} x {}, {}", rows, width, static_cast<int>(activation)));
      expect_as_defined([&, m = rows, n = width](Maker& make) {
        const Value x = make.matrix(m, 72);
        const Value inner = linear(x, make.affine(n, 72));
        const Value y =
            linear(activation == Activation::kNone ? inner : activate(inner, activation),
                   make.affine(n, n));
        return make.matrix(m, n) + y;
      });
    }
    expect_as_defined([&, m = rows, n = width / 16 * 8](Maker& make) {
      const Value x = make.matrix(m, 72);
      const Value gate = activate(linear(x, make.affine(n, 72)), Activation::kSilu);
      return linear(gate * linear(x, make.affine(n, 72)), make.affine(8, n));
    });
  }
}

TEST_P(Ops, GeluBetweenTwoProducts) {
  // cuBLASLt applies this one itself.
  expect_as_defined([](Maker& make) {
    const Value x = make.matrix(40, 64) + make.matrix(40, 64);
    const Value inner = activate(linear(x, make.affine(128, 64)), Activation::kGeluTanh);
    return x + linear(inner, make.affine(64, 128));
  });
}

TEST_P(Ops, OneWeightServesSensitiveAndOrdinaryLinears) {
  expect_as_defined([](Maker& make) {
    graph::Affine affine = make.affine(48, 256);
    const Value ordinary = linear(make.matrix(11, 256), affine);
    affine.is_sensitive = true;
    return join(std::array{ordinary, linear(make.matrix(11, 256), affine)});
  });
}

TEST(Harness, SeesOneWrongValueThatTheNormHides) {
  const std::vector<float> wanted(1 << 20, 1);
  std::vector<float> values = wanted;
  values[777] = 0.5F;
  EXPECT_LT(relative_error(values, wanted), 1e-3);
  EXPECT_EQ(worst_element_error(values, wanted, 1024), 0.5);
}

TEST_P(Ops, OutlierChannelsLeaveTheOthersTheirBits) {
  // The weights ignore the huge channel, so all that counts is what is left of the rest.
  const auto with_first_column = [](const Weight& weight, float factor) {
    return nn::combined(
        weight, nn::generated(1, 512, [=](int64_t, int64_t c) { return c == 0 ? factor : 1; }),
        std::multiplies());
  };
  expect_as_defined(
      [&](Maker& make) {
        return linear(make.graph.constant(with_first_column(make.weight(30, 512), 60)),
                      {with_first_column(make.weight(50, 512), 0)});
      },
      {}, 1.5);
}

TEST_P(Ops, LargestBytesOnBothSidesDoNotSaturate) {
  // The rotation turns a single channel into values that are all equally large.
  expect_as_defined([](Maker& make) {
    const Weight identity = nn::generated(128, 128, std::equal_to());
    return linear(make.graph.constant(identity), {identity});
  });
}

TEST_P(Ops, RowsThatPointTheSameWayDoNotOverflow) {
  // A row's product with itself is the largest that its length allows.
  for (const int depth : {128, 256, 1000, 16384}) {
    SCOPED_TRACE(depth);
    for (const float sign : {1.0F, -1.0F}) {
      expect_as_defined(
          [&](Maker& make) {
            const Weight rows = make.weight(9, depth);
            const Weight signs = nn::generated(1, depth, [&](int64_t, int64_t) { return sign; });
            return linear(make.graph.constant(rows),
                          {nn::combined(rows, signs, std::multiplies())});
          },
          {}, 2);
    }
  }
}

TEST_P(Ops, RowsOfAnyMagnitudeAndOfZeros) {
  for (const float scale : {1e-10F, 1e10F}) {
    expect_as_defined([&](Maker& make) {
      return linear(make.matrix(7, 300, scale), {make.weight(20, 300, 1 / scale)});
    });
  }
  const std::vector<float> values = result_on(*backend(), [](Maker& make) {
    const Weight zeros = nn::generated(3, 300, [](int64_t, int64_t) { return 0; });
    return linear(make.graph.constant(zeros), {make.weight(20, 300)});
  });
  EXPECT_EQ(values, std::vector<float>(60));
}

TEST_P(Ops, SensitiveLinearsStayExact) {
  // A GPU takes the second from products of bf16 parts.
  for (const int outputs : {20, 24}) {
    const Build build = [&](Maker& make) {
      graph::Affine affine = make.affine(outputs, 256);
      affine.is_sensitive = true;
      return linear(activate(make.matrix(11, 256), Activation::kRelu), affine);
    };
    EXPECT_LE(relative_error(result_on(*backend(), build),
                             result_on(*backends::reference::make_backend(), build)),
              has_true_f32() ? 1e-6 : tolerance(Precision::kBf16));
  }
}

TEST_P(Ops, ASensitiveLinearOfPatchesWithPositionsIsAsExactAsF32) {
  const Build build = [](Maker& make) {
    graph::Affine affine = make.affine(136, 588);
    affine.is_sensitive = true;
    return make.matrix(70, 136) + linear(make.matrix(70, 588), affine);
  };
  EXPECT_LE(relative_error(result_on(*backend(), build),
                           result_on(*backends::reference::make_backend(), build)),
            tolerance(Precision::kF32));
}

TEST_P(Ops, LinearsThatNeed16BitsAreNeverInInt8) {
  // The ggml device goes by a weight's name, which these graphs do not give it.
  if (device() != "cpu") GTEST_SKIP() << "only the CPU reads the mark";
  const Build build = [](Maker& make) {
    return linear(make.matrix(11, 384), {.weight = make.weight(40, 384), .needs_16_bits = true});
  };
  EXPECT_LE(relative_error(result_on(*backend(), build),
                           result_on(*backends::reference::make_backend(), build)),
            std::min(tolerance(GetParam()), tolerance(Precision::kBf16)));
}

TEST_P(Ops, AHugeRunOfValuesLeavesTheOtherRunsTheirBits) {
  if (GetParam() == Precision::kInt8 && active_isa() == Isa::kAmx)
    GTEST_SKIP() << "AMX has one scale for a row";
  // Each side ignores the run in which the other is huge.
  const auto scaled = [](const Weight& weight, std::array<float, 3> runs) {
    return nn::combined(weight,
                        nn::generated(1, 768, [=](int64_t, int64_t c) { return runs[c / 256]; }),
                        std::multiplies());
  };
  expect_as_defined([&](Maker& make) {
    return linear(make.graph.constant(scaled(make.weight(30, 768), {1000, 1, 0})),
                  {scaled(make.weight(50, 768), {0, 1, 1000})});
  });
}

TEST_P(Ops, Convolutions) {
  for (const graph::ConvWindow& window :
       {graph::ConvWindow{{{9, 7}, {4, 4}}, {3, 3}, 1, {1, 1}, {1, 1}},
        graph::ConvWindow{{{24, 20}}, {5, 5}, 2, {1, 1}, {2, 2}},
        graph::ConvWindow{{{301, 1}, {2, 1}}, {3, 1}, 2, {1, 0}, {1, 0}}}) {
    for (const int channels : {1, 3, 20}) {
      int64_t pixels = 0;
      for (const Size map : window.maps) pixels += map.area();
      expect_as_defined([&](Maker& make) {
        return convolve(make.matrix(pixels, channels), window,
                        make.affine(19, window.kernel.area() * channels));
      });
      expect_as_defined([&](Maker& make) {
        return convolve_depthwise(
            make.matrix(pixels, channels), window,
            {make.weight(window.kernel.area(), channels), make.weight(1, channels)});
      });
    }
  }
}

TEST_P(Ops, NanSurvivesALinear) {
  const std::vector<float> values = result_on(*backend(), [](Maker& make) {
    const Weight x = nn::generated(1, 256, [](int64_t, int64_t c) { return c == 200 ? NAN : 1; });
    return activate(linear(make.graph.constant(x), make.affine(16, 256)), Activation::kRelu);
  });
  for (const float value : values) EXPECT_TRUE(std::isnan(value));
}

TEST_P(Ops, BitsDoNotDependOnTheRun) {
  const Build build = [](Maker& make) {
    const Value x = linear(make.matrix(500, 192), make.affine(128, 192));
    return attention(x, x, x, 2, nn::each_alone({{500, 1}}));
  };
  EXPECT_EQ(result_on(*backend(), build), result_on(*backend(), build));
}

std::vector<Precision> all_precisions() {
  std::vector<Precision> all(graph::kPrecisions.size());
  std::ranges::transform(graph::kPrecisions, all.begin(), &graph::PrecisionInfo::precision);
  return all;
}

INSTANTIATE_TEST_SUITE_P(Device, Ops, ::testing::ValuesIn(all_precisions()),
                         [](const auto& test) { return std::string(name_of(test.param)); });

}  // namespace
}  // namespace percepta::testing

#include "harness.h"
#include "nn/weights.h"

namespace percepta::testing {
namespace {

using graph::Band;

graph::Segments segments_of(std::vector<graph::Segment> segments) {
  return std::make_shared<const std::vector<graph::Segment>>(std::move(segments));
}

TEST_P(Ops, AttentionOfAnyHeadWidth) {
  for (const int width : {1, 7, 16, 64, 72, 80, 130}) {
    SCOPED_TRACE(width);
    for (const nn::Grids& lengths :
         {nn::Grids{{1, 1}, {3, 1}, {64, 1}, {97, 1}}, nn::Grids{{293, 1}}}) {
      expect_as_defined([&](Maker& make) {
        const graph::Segments segments = nn::each_alone(lengths);
        const Value all = make.matrix(segments->back().keys.end(), 6 * width);
        return attention(slice(all, 0, 2 * width), slice(all, 2 * width, 2 * width),
                         slice(all, 4 * width, 2 * width), 2, segments);
      });
    }
  }
}

TEST_P(Ops, LongSegmentsAndWideHeads) {
  // On a GPU each has a kernel of its own. The first three are those of the usual towers.
  for (const auto& [width, length] :
       {std::pair(64, 577), {72, 577}, {80, 256}, {88, 129}, {128, 150}, {256, 150}, {264, 70}}) {
    SCOPED_TRACE(width);
    expect_as_defined([&, w = width, n = length](Maker& make) {
      return attention(make.matrix(n + 70, w), make.matrix(n + 70, w), make.matrix(n + 70, w), 1,
                       nn::each_alone({{n, 1}, {70, 1}}));
    });
  }
}

TEST_P(Ops, RotatedWindowsBesideLongSegmentsIntoAProduct) {
  // A GPU gives each length another kernel. Half of the heads do not start on 32 bytes.
  const Build build = [](Maker& make) {
    const auto rotations = make.rotations(670, 36);
    const Value all = make.matrix(670, 8 * 72);
    const Value mixed = attention(
        rope(slice(all, 0, 4 * 72), rotations), rope(slice(all, 4 * 72, 2 * 72), rotations),
        slice(all, 6 * 72, 2 * 72), 4, nn::each_alone({{64, 1}, {400, 1}, {13, 1}, {193, 1}}));
    return linear(mixed, make.affine(16, 4 * 72));
  };
  expect_as_defined(build, {}, std::sqrt(2));  // q and k are rounded before and after rotating.
}

TEST_P(Ops, NanStaysInItsSegment) {
  const std::vector<float> values = result_on(*backend(), [](Maker& make) {
    const Value x = make.graph.constant(nn::generated(300, 16, [](int64_t row, int64_t column) {
      return row >= 130 && row < 140 ? NAN : std::sin(row + column);
    }));
    return attention(x, x, x, 1, nn::each_alone({{130, 1}, {10, 1}, {160, 1}}));
  });
  for (size_t i = 0; i < values.size(); ++i)
    ASSERT_EQ(std::isnan(values[i]), i / 16 >= 130 && i / 16 < 140) << i;
}

TEST_P(Ops, CausalAndBandedAttention) {
  for (const Band band : {Band::causal(), Band::causal(11), Band::causal(130), Band{0, 0},
                          Band{3, 100}, Band{.before = 40}}) {
    SCOPED_TRACE(fmt::format("{} before, {} after", band.before, band.after));
    expect_as_defined([&](Maker& make) {
      return attention(
          make.matrix(340, 48), make.matrix(340, 24), make.matrix(340, 24), 2,
          segments_of(
              {{{0, 1}, {0, 1}, band}, {{1, 30}, {1, 30}, band}, {{31, 309}, {31, 309}, band}}));
    });
  }
}

TEST_P(Ops, CausalQueriesAfterAPrefixThatSeesItself) {
  // With rotary positions and two heads for each of the keys', as in a language model.
  const Build build = [](Maker& make) {
    const auto rotations = make.rotations(288, 8);
    const Value q = rope(make.matrix(288, 64), rotations);
    const Value k = rope(make.matrix(288, 32), rotations);
    return attention(q, k, make.matrix(288, 32), 4,
                     segments_of({{{0, 144}, {0, 144}}, {{144, 144}, {0, 288}, Band::causal()}}));
  };
  expect_as_defined(build, {}, std::sqrt(2));  // q and k are rounded before and after rotating.
}

TEST_P(Ops, HiddenKeysCountForNothingHoweverHighTheyScore) {
  // Each key scores far above those before it, and far below those that are hidden after it.
  expect_as_defined([](Maker& make) {
    const Weight keys = nn::generated(200, 16, [](int64_t key, int64_t) { return key - 100; });
    return attention(make.graph.constant(nn::filled(200, 16, 64)), make.graph.constant(keys),
                     make.matrix(200, 16), 1, segments_of({{{0, 200}, {0, 200}, Band::causal(5)}}));
  });
}

TEST_P(Ops, FaintKeysBesideAStrongOneStillCount) {
  if (GetParam() != Precision::kInt8) GTEST_SKIP() << "only bytes lose such weights";
  // One key in 96 has 665 times the weight of its neighbours, whose weights a byte rounds to zero.
  // The first half of the keys counts most, and its values are far from the mean of all.
  expect_as_defined([](Maker& make) {
    const auto is_strong = [](int64_t key) { return key % 96 == 0; };
    const Weight keys = nn::generated(384, 16, [=](int64_t key, int64_t) {
      return (is_strong(key) ? 1.625F : 0) - (key < 192 ? 0 : 2);
    });
    const Weight values =
        nn::generated(384, 16, [](int64_t key, int64_t) { return key < 192 ? 1 : -1; });
    return attention(make.graph.constant(nn::filled(384, 16, 1)), make.graph.constant(keys),
                     make.graph.constant(values), 1, nn::each_alone({{384, 1}}));
  });
}

TEST_P(Ops, ScaledAndSoftCappedScores) {
  for (const graph::Scoring scoring : {graph::Scoring{1}, {.soft_cap = 0.7F}, {1, 50}}) {
    SCOPED_TRACE(scoring.soft_cap);
    expect_as_defined([&](Maker& make) {
      const Value q = make.matrix(300, 32, scoring.scale ? 0.25F : 1);
      return attention(q, make.matrix(300, 32), make.matrix(300, 32), 2,
                       nn::each_alone({{270, 1}, {30, 1}}), scoring);
    });
  }
}

TEST_P(Ops, RelativePositionsInABandUnderASoftCap) {
  expect_as_defined([](Maker& make) {
    const auto segments = segments_of(
        {{{0, 300}, {0, 300}, Band::causal(11)}, {{300, 20}, {300, 20}, Band::causal(11)}});
    const Value q = make.matrix(320, 32, 0.2F);
    return relative_attention(q, make.matrix(320, 32), make.matrix(320, 32), 2, segments, q,
                              make.matrix(599, 32), {300, 1}, {1, 3});
  });
}

TEST_P(Ops, ASegmentsBitsDoNotDependOnTheOthers) {
  const auto first_rows = [](int length, Band band, int others) {
    std::vector<float> values = result_on(*backend(), [&](Maker& make) {
      std::vector<graph::Segment> segments{{{0, length}, {0, length}, band}};
      for (int other = 0; other < others; ++other) {
        const graph::Range rows{segments.back().keys.end(), length > 256 ? 9 : 600};
        segments.push_back({rows, rows});
      }
      const Value x = make.matrix(segments.back().keys.end(), 40);
      return attention(x, x, x, 1, segments_of(segments));
    });
    values.resize(length * 40);
    return values;
  };
  for (const Band band : {Band{}, Band::causal(100)}) {
    EXPECT_EQ(first_rows(400, band, 0), first_rows(400, band, 5));
    EXPECT_EQ(first_rows(150, band, 0), first_rows(150, band, 1));
  }
}

TEST_P(Ops, CrossAttentionWithASharedKeyHead) {
  expect_as_defined([](Maker& make) {
    return attention(make.matrix(600, 72), make.matrix(150, 24), make.matrix(150, 24), 3,
                     nn::each_to_its_own({{570, 1}, {30, 1}}, {{49, 1}, {101, 1}}));
  });
}

TEST_P(Ops, WindowsOfEqualAndUnequalSizes) {
  for (const int width : {12, 32}) {
    expect_as_defined([&](Maker& make) {
      const Value x = make.matrix(int64_t{13} * 10, 2 * width);
      return attention(x, make.matrix(130, 2 * width), x, 2,
                       nn::AttentionWindows({{13, 10}}, 4).segments);
    });
    // As for padded sound, where the keys are fewer than the queries.
    expect_as_defined([&](Maker& make) {
      const graph::Segments segments = segments_of(
          {{{0, 20}, {0, 7}}, {{20, 20}, {20, 7}}, {{40, 20}, {40, 7}}, {{60, 20}, {40, 7}}});
      const Value x = make.matrix(80, 2 * width);
      return attention(make.matrix(80, 2 * width), x, x, 2, segments);
    });
  }
}

TEST_P(Ops, RotaryPositionsAloneAndFused) {
  for (const int pairs : {2, 20, 36}) {
    SCOPED_TRACE(pairs);
    expect_as_defined(
        [&](Maker& make) { return rope(make.matrix(9, 4 * pairs), make.rotations(9, pairs)); });
    const Build fused = [&](Maker& make) {
      const auto rotations = make.rotations(540, pairs);
      const Value q = rope(make.matrix(540, 4 * pairs), rotations);
      const Value k = rope(make.matrix(540, 4 * pairs), rotations);
      return attention(q, k, make.matrix(540, 4 * pairs), 2, nn::each_alone({{400, 1}, {140, 1}}));
    };
    expect_as_defined(fused, {}, std::sqrt(2));  // q and k are rounded before and after rotating.
  }
}

TEST_P(Ops, RotaryPositionsInWindows) {
  // A GPU rotates these keys as it reads them. The last window's are shared, and fill two blocks.
  const graph::Segments segments =
      segments_of({{{0, 64}, {0, 64}}, {{64, 23}, {64, 23}}, {{87, 40}, {30, 97}}});
  for (const int pairs : {6, 32, 40}) {
    SCOPED_TRACE(pairs);
    const Build build = [&](Maker& make) {
      const auto rotations = make.rotations(127, pairs);
      const Value q = rope(make.matrix(127, 4 * pairs), rotations);
      const Value k = rope(make.matrix(127, 2 * pairs), rotations);
      return attention(q, k, make.matrix(127, 2 * pairs), 2, segments);
    };
    expect_as_defined(build, {}, std::sqrt(2));  // q and k are rounded before and after rotating.
  }
}

TEST_P(Ops, AttentionIntoAProduct) {
  // Its result is then stored as an operand, not in f32.
  for (const auto& [width, length] : {std::pair(12, 70), {64, 70}, {72, 530}}) {
    SCOPED_TRACE(width);
    const Build build = [&, w = width, n = length](Maker& make) {
      const auto rows = [&] { return make.matrix(n, 2 * w); };
      return linear(attention(rows(), rows(), rows(), 2, nn::each_alone({{n, 1}})),
                    {make.weight(2 * w, 2 * w)});
    };
    expect_as_defined(build, {}, std::sqrt(2));  // Two operations round, one after the other.
  }
}

TEST_P(Ops, RelativePositions) {
  for (const Size grid : {Size{14, 14}, Size{5, 3}, Size{131, 1}}) {
    for (const int table_heads : {1, 2}) {
      expect_as_defined([&](Maker& make) {
        const int64_t rows = 2 * grid.area() - (grid.height == 1 ? 30 : 0);
        const nn::Grids lengths{grid, {static_cast<int>(rows - grid.area()), 1}};
        const Value table =
            make.matrix(2 * grid.width - 1 + (grid.height > 1 ? 2 * grid.height - 1 : 0),
                        20 * table_heads, 0.5F);
        return relative_attention(make.matrix(rows, 40), make.matrix(rows, 40),
                                  make.matrix(rows, 40), 2, nn::each_alone(lengths),
                                  make.matrix(rows, 40), table, grid);
      });
    }
  }
}

TEST_P(Ops, RelativePositionsOnALargeGrid) {
  expect_as_defined([](Maker& make) {
    const auto rows = [&] { return make.matrix(552, 40); };
    return relative_attention(rows(), rows(), rows(), 1, nn::each_alone({{24, 23}}), rows(),
                              make.matrix(47 + 45, 40, 0.5F), {24, 23});
  });
}

TEST_P(Ops, ScoresFarAboveOrBelowTheFirstKeys) {
  // Sharp enough to overflow a softmax that trusted its first keys. All is exact in any precision.
  for (const int chosen : {0, 5, 150, 299}) {
    expect_as_defined([&](Maker& make) {
      const Weight keys =
          nn::generated(300, 16, [=](int64_t key, int64_t) { return key == chosen ? 8 : -8; });
      return attention(make.graph.constant(nn::filled(300, 16, 8)), make.graph.constant(keys),
                       make.matrix(300, 16), 1, nn::each_alone({{300, 1}}));
    });
  }
}

TEST_P(Ops, ScoresThatKeepRising) {
  // A running maximum is raised again and again, while the keys before still count. The scores end
  // near zero, where floats hold them most closely.
  expect_as_defined([&](Maker& make) {
    const Weight keys = nn::generated(1200, 16, [](int64_t key, int64_t column) {
      return column == 0 ? std::min<int64_t>(key / 4 - 255, 0) : column == 1 && key % 4 == 0;
    });
    const Weight queries = nn::generated(40, 16, [](int64_t row, int64_t) { return row / 8.0; });
    return attention(make.graph.constant(queries), make.graph.constant(keys), make.matrix(1200, 16),
                     1, nn::each_to_its_own({{40, 1}}, {{1200, 1}}));
  });
}

TEST_P(Ops, ManySmallWeightsBesideOneLarge) {
  // One key has about 1,100 times the weight of each other, and they together as much as it. They
  // differ a little, since even in f32 a sum of equal terms rounds the same way each time.
  expect_as_defined([&](Maker& make) {
    const Weight keys = nn::generated(
        1101, 16, [](int64_t key, int64_t) { return key == 7 ? 1 : std::sin(key) / 16; });
    const Weight values = nn::generated(1101, 16, [](int64_t key, int64_t) { return key != 7; });
    return attention(make.graph.constant(nn::filled(1101, 16, 1.75F)), make.graph.constant(keys),
                     make.graph.constant(values), 1, nn::each_alone({{1101, 1}}));
  });
}

TEST_P(Ops, EvenWeightsOnValuesOfOneSignDoNotOverflow) {
  // A block's weights and its values then point the same way, and so do the queries and the keys.
  // They differ a little, for the same reason as above.
  expect_as_defined([&](Maker& make) {
    const Value same = make.graph.constant(nn::generated(384, 64, [](int64_t row, int64_t column) {
      return ((row < 192 ? 1 : -1) + std::cos(row) / 64) * std::cos(column);
    }));
    const Value values = make.graph.constant(nn::generated(
        384, 64, [](int64_t key, int64_t) { return (key < 192 ? 3 : -1) + std::sin(key) / 64; }));
    return attention(same, same, values, 1, nn::each_alone({{384, 1}}));
  });
}

TEST_P(Ops, NanSurvivesAttention) {
  for (const int spoiled : {0, 1, 2}) {
    const std::vector<float> values = result_on(*backend(), [&](Maker& make) {
      const auto input = [&](int index) {
        return make.graph.constant(nn::generated(300, 16, [=](int64_t row, int64_t column) {
          return index == spoiled && row == 200 && column == 3 ? NAN : std::sin(row + column);
        }));
      };
      return attention(input(0), input(1), input(2), 1, nn::each_alone({{300, 1}}));
    });
    EXPECT_TRUE(std::isnan(values[200 * 16 + 3])) << spoiled;
  }
}

TEST_P(Ops, ValuesBeyondF16AreKeptOrComeOutAsNan) {
  // Zeros in their place would be wrong rows with no error.
  const std::vector<float> values = result_on(*backend(), [](Maker& make) {
    return attention(make.matrix(300, 16), make.matrix(300, 16),
                     make.graph.constant(nn::filled(300, 16, 0x1p17F)), 1,
                     nn::each_alone({{300, 1}}));
  });
  for (const float value : values) {
    if (!has_true_f32() && std::isnan(value)) continue;
    ASSERT_NEAR(value, 0x1p17F, 0x1p17F * tolerance(GetParam()) * kWorstOverTypical);
  }
}

TEST_P(Ops, AttentionMemoryGrowsWithTheLengthAlone) {
  const auto bytes_for = [&](int length, Band band) {
    Maker make;
    const Value x = make.graph.constant(nn::filled(length, 64, 1));
    const auto device = backend();
    return device
        ->compile(
            std::move(make.graph)
                .finish(attention(x, x, x, 1, segments_of({{{0, length}, {0, length}, band}}))))
        ->working_bytes();
  };
  for (const Band band : {Band{}, Band::causal()})
    EXPECT_LE(bytes_for(200'000, band), 10 * bytes_for(20'000, band));
}

}  // namespace
}  // namespace percepta::testing

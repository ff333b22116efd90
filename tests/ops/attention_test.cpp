#include "harness.h"
#include "nn/weights.h"

namespace percepta::testing {
namespace {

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
      return attention(x, make.matrix(130, 2 * width), x, 2, nn::Windows({{13, 10}}, 4).segments);
    });
    // As for padded sound, where the keys are fewer than the queries.
    expect_as_defined([&](Maker& make) {
      const std::vector<graph::Segment> segments{
          {{0, 20}, {0, 7}}, {{20, 20}, {20, 7}}, {{40, 20}, {40, 7}}, {{60, 20}, {40, 7}}};
      const Value x = make.matrix(80, 2 * width);
      return attention(make.matrix(80, 2 * width), x, x, 2,
                       std::make_shared<const std::vector<graph::Segment>>(segments));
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
    expect_as_defined(fused, {}, std::sqrt(2));  // q and k are rounded before and after turning.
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
  // A reference is raised again and again, while the keys before still count. The scores end near
  // zero, where floats hold them most closely.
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

TEST_P(Ops, AttentionMemoryGrowsWithTheLengthAlone) {
  const auto bytes_for = [&](int length) {
    Maker make;
    const Value x = make.graph.constant(nn::filled(length, 64, 1));
    const auto device = backend();
    return device
        ->compile(
            std::move(make.graph).finish(attention(x, x, x, 1, nn::each_alone({{length, 1}}))))
        ->working_bytes();
  };
  EXPECT_LE(bytes_for(200'000), 10 * bytes_for(20'000));
}

}  // namespace
}  // namespace percepta::testing

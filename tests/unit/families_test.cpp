#include <fmt/ranges.h>
#include <gmock/gmock.h>

#include <map>
#include <numeric>

#include "backends/reference/reference.h"
#include "families/towers.h"
#include "nn/two_frame_patches.h"
#include "runtime/compiler.h"

namespace percepta::families {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;

/// Which of the three GELUs a fixture's graph has, from the tower to the projector.
std::string gelus_of(const fs::path& path, TowerKind kind) {
  const Towers towers = bind_towers(formats::Model::open(path));
  const Family& family = *std::ranges::find(towers, kind, &Tower::kind)->family;
  const std::map<Activation, std::string> names{{Activation::kGelu, "erf"},
                                                {Activation::kGeluTanh, "tanh"},
                                                {Activation::kQuickGelu, "quick"}};
  std::vector<std::string> found;
  for (const graph::Node& node :
       runtime::graph_of(family, std::array{family.sample_pieces().front()})) {
    const auto* op = std::get_if<graph::Unary>(&node.op);
    if (op == nullptr || !names.contains(op->activation)) continue;
    if (found.empty() || found.back() != names.at(op->activation))
      found.push_back(names.at(op->activation));
  }
  return fmt::format("{}", fmt::join(found, " "));
}

// The expected rows cannot tell erf from tanh.
TEST(Families, EachHasItsAuthorsGelus) {
  for (const fs::path& folder : fs::directory_iterator(FIXTURES)) {
    if (!fs::exists(folder / "case.json")) continue;
    const Settings of_case = Settings::from_json_file(File::for_seeking(folder / "case.json"), {});
    const bool hears = of_case.text("inputs.0.input") == "speech.wav";
    for (const std::string& index : of_case.keys("models")) {
      const fs::path path = folder / of_case.text("models." + index);
      EXPECT_EQ(gelus_of(path, hears ? TowerKind::kAudio : TowerKind::kVision),
                of_case.text("gelus"))
          << path;
    }
  }
}

using Position = std::array<int32_t, 3>;

TEST(Positions, FollowTheCellWhereARunStarts) {
  PromptLayout layout({PieceRows{{3, 2}}});
  layout.add_cells(0, {1, 0}, 2);
  layout.add_cells(0, {1, 1}, 2);
  layout.add_separator();
  const auto [of_rows, next, marker] = layout.positions(Positions::kMultimodal);
  EXPECT_THAT(of_rows, ElementsAre(Position{0, 0, 1}, Position{0, 0, 2}, Position{0, 1, 1},
                                   Position{0, 1, 2}, Position{3, 3, 3}));
  EXPECT_EQ(next, 4);
}

TEST(Positions, AreIndexedByLineAndColumnWithTheNewlineLast) {
  PromptLayout layout({PieceRows{{2, 2}, 1, 2}});
  layout.add({0, 0, 1});
  for (const int line : {0, 1}) {
    layout.add_cells(0, {0, line}, 2);
    layout.add({0, 5, 1});
  }
  layout.add({0, 6, 1});
  const auto [of_rows, next, marker] = layout.positions(Positions::kIndexed);
  EXPECT_THAT(of_rows, ElementsAre(Position{0, -1, -1}, Position{1, 0, 0}, Position{2, 0, 1},
                                   Position{3, 0, 2}, Position{4, 1, 0}, Position{5, 1, 1},
                                   Position{6, 1, 2}, Position{7, -1, -1}));
  EXPECT_EQ(next, 8);
}

TEST(Positions, FramesShareAnOriginUntilTextComesBetween) {
  PromptLayout layout(std::vector(3, PieceRows{{2, 1}}));
  layout.add_piece(0);
  layout.add_piece(1, 4);
  layout.add_text("<1.0 seconds>");
  layout.add_piece(2);
  const auto [of_rows, next, marker] = layout.positions(Positions::kMultimodal);
  EXPECT_THAT(of_rows, ElementsAre(Position{0, 0, 0}, Position{0, 0, 1}, Position{4, 0, 0},
                                   Position{4, 0, 1}, Position{5, 5, 5}, Position{5, 5, 6}));
  EXPECT_EQ(next, 7);
}

TEST(TwoFramePatches, EachFrameMeetsItsOwnKernelBesideAStill) {
  constexpr int kWidth = 32;
  constexpr Size kPatch = Size::square(14);
  const formats::Model model = formats::Model::open(FIXTURES "/qwen2-vl/mmproj.gguf");
  const nn::Binder layer = nn::Binder(model) / "v.patch_embd";
  const nn::TwoFramePatches patches(layer,
                                    {{.width = kWidth}, 0, kPatch.width, {}, Bias::kIfPresent});
  std::array<std::vector<float>, 2> kernels{
      (layer / "weight").kernel(kWidth, kRgb, kPatch)->values(),
      (layer / "weight.1").kernel(kWidth, kRgb, kPatch)->values()};
  layer.finish("qwen2-vl");

  // Frames of one patch and one value each.
  const std::array<float, 3> levels{1, 10, 100};
  std::vector<PieceData> frames;
  frames.reserve(levels.size());
  for (const float& level : levels) frames.emplace_back(FloatView{&level, kRgb, kPatch});
  Graph graph;
  const Value result =
      patches(graph, std::array{Piece{.size = kPatch, .frames = 2}, Piece{kPatch}});
  const auto backend = backends::reference::offers().front().open({});
  std::vector<float> rows;
  backend->compile(std::move(graph).finish(result))
      ->run(
          frames, [&](const float* values) { rows.assign(values, values + ptrdiff_t{2} * kWidth); },
          [](const graph::Node&) {});
  for (int output = 0; output < kWidth; ++output) {
    const auto sum_of = [&](int frame) {
      const auto row = kernels[frame].begin() + output * kPatch.area() * kRgb;
      return std::accumulate(row, row + kPatch.area() * kRgb, 0.0);
    };
    EXPECT_NEAR(rows[output], sum_of(0) + 10 * sum_of(1), 1e-3);
    EXPECT_NEAR(rows[kWidth + output], 100 * (sum_of(0) + sum_of(1)), 1e-2);
  }
}

}  // namespace
}  // namespace percepta::families

// GLM-5V (Zhipu AI, 2026): GLM-OCR's tower with clamped gates. A picture keeps its shape, and is
// padded to whole cells.
#include <cmath>

#include "base/numbers.h"
#include "families/parts/glm_tower.h"

namespace percepta::families::glm5v {
namespace {

Bounds read_cells(const Source& source, int side) {
  require_integer(source.processor(), "patch_expand_factor", 1);
  return read_squares(source, side, "min_image_tokens", "max_image_tokens", {16, 8000});
}

class Glm5v : public VisionFamily {
 public:
  explicit Glm5v(const Source& source)
      : limit_(static_cast<float>(
            source.tower.real(source.key({"swiglu_clamp", "swiglu_limit"}), 10))),
        tower_(source, GlmTower::Form::kLater, limit_),
        side_(tower_.cells().side),
        cells_(read_cells(source, side_)) {}

  Traits traits() const override {
    Traits traits = tower_.traits();
    traits.positions = Positions::kConsecutive;  // Its language model has no M-RoPE.
    return traits;
  }

  void tile(Recipe& recipe, const TokenLimits& limits) const override {
    const Size picture = recipe.picture();
    Bounds cells = cells_.under(limits);
    // Enlarging rounds up, and must not then meet the upper bound.
    if (limits.least && !limits.most) cells.most = std::max(cells.most, 2 * cells.least);
    const Size canvas = grid_for(picture, cells) * side_;
    double scale = std::min(static_cast<double>(canvas.height) / picture.height,
                            static_cast<double>(canvas.width) / picture.width);
    if (picture.area() >= cells.least * side_ * side_) scale = std::min(scale, 1.0);
    const Size content{std::clamp(static_cast<int>(picture.width * scale), 1, canvas.width),
                       std::clamp(static_cast<int>(picture.height * scale), 1, canvas.height)};
    const Canvas resized = recipe.resize(recipe.original(), content, tower_.cells().filter);
    recipe.add(recipe.pad(resized, canvas, {}, {}));
  }
  PieceRows rows_of(const Piece& piece) const override { return tower_.cells().rows_of(piece); }
  Value forward(Graph& graph, Pieces pieces) const override { return tower_(graph, pieces); }

  void export_to(Export& gguf) const override {
    tower_.export_to(gguf, "glm5v");
    gguf.set("swiglu_clamp", limit_);
    export_squares(gguf, cells_, side_);
  }

 private:
  Size covering(double width, double height) const {
    const auto cells = [&](double pixels) {
      return ceil_div(static_cast<int>(std::clamp(pixels, 1.0, 1e9)), side_);
    };
    return {cells(width), cells(height)};
  }

  Size grid_for(Size picture, Bounds cells) const {
    Size grid = covering(picture.width, picture.height);
    if (grid.area() < cells.least) {
      const double scale = std::sqrt(static_cast<double>(cells.least * side_ * side_) /
                                     static_cast<double>(picture.area()));
      grid = covering(std::ceil(picture.width * scale), std::ceil(picture.height * scale));
    }
    if (grid.area() <= cells.most) return grid;
    // The tallest that fits, up to the picture's own height.
    grid = {1, 1};
    for (int low = 1, high = picture.height; low <= high;) {
      const int height = (low + high) / 2;
      const Size trial =
          covering(static_cast<double>(picture.width) * height / picture.height, height);
      if (trial.area() <= cells.most) {
        grid = trial;
        low = height + 1;
      } else {
        high = height - 1;
      }
    }
    return grid;
  }

  float limit_;
  GlmTower tower_;
  int side_;
  Bounds cells_;
};

}  // namespace

extern const Entry kEntry = entry<Glm5v>(
    "glm5v", [](const Source& source) { return source.declares("glm5v", "glm5_next"); });

}  // namespace percepta::families::glm5v

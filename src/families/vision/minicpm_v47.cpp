// MiniCPM-V 4.7 (OpenBMB, 2026): MiniCPM-V 4.6, whose overview and slices lie on one canvas of
// positions. The tags between them have places there too, and so are given as rows.
#include "base/numbers.h"
#include "families/parts/minicpm_slices.h"

namespace percepta::families::minicpm_v46 {
// NOLINTNEXTLINE(readability-redundant-declaration): only a unity batch has both families.
extern const Entry kEntry;
}  // namespace percepta::families::minicpm_v46

namespace percepta::families::minicpm_v47 {
namespace {

constexpr const char* kTags = "v.tok_embd_sep";
constexpr std::array kTagKeys{"image_end_id", "slice_start_id", "slice_end_id", "newline_id"};
enum Tag { kImageEnd, kSliceStart, kSliceEnd, kNewline };

Weight bind_tags(const Source& source, int64_t width) {
  if (source.is_gguf()) return (source.weights / kTags).matrix(kTagKeys.size(), width);
  const nn::Binder table = source.weights / "language_model.embed_tokens.weight";
  std::vector<Weight> rows;
  rows.reserve(kTagKeys.size());
  for (const char* key : kTagKeys)
    rows.push_back(table.row(source.settings.integer(key, 0, INT32_MAX), width));
  return nn::stacked(rows);
}

int stretched(int index, int from, int to) {
  return static_cast<int>(rounded_linspace(index, from, to - 1));
}

class MinicpmV47 : public VisionFamily {
 public:
  explicit MinicpmV47(const Source& source)
      : tower_(static_cast<VisionFamily*>(minicpm_v46::kEntry.make(source).release())),
        tags_(bind_tags(source, tower_->traits().width)),
        is_numbered_(source.processor().flag("use_image_id", true)) {}

  Traits traits() const override {
    Traits traits = tower_->traits();
    traits.positions = Positions::kMultimodal;
    traits.limits.fewest_rows = 2;
    return traits;
  }

  void tile(Recipe& recipe, const TokenLimits& limits) const override {
    if (!limits.most) return tower_->tile(recipe, limits);
    // No lower limit makes more slices, so the tags of these leave enough room.
    Recipe trial(recipe.picture());
    tower_->tile(trial, limits);
    const auto tags =
        static_cast<int>(2 * trial.tiles().area() + std::max(trial.tiles().height, 1));
    tower_->tile(recipe, {.most = std::max(*limits.most - tags, 1)});
  }
  PieceRows rows_of(const Piece& piece) const override { return tower_->rows_of(piece); }
  Value forward(Graph& graph, Pieces pieces) const override {
    return tower_->forward(graph, pieces);
  }
  Weight separators() const override { return tags_; }

  void lay_out(const Recipe& recipe, PromptLayout& layout) const override {
    const Size overview = layout.pieces().front().grid;
    const Size slice = layout.pieces().back().grid;
    const Size canvas{slice.width * std::max(recipe.tiles().width, 1),
                      slice.height * std::max(recipe.tiles().height, 1)};
    // The canvas's origin is the time of the opening tag, which is text and lies just outside it.
    RowPositions positions{.next = std::max(canvas.width, canvas.height),
                           .of_marker = {-1, -2, -2}};
    const auto place = [&](int x, int y) { positions.of_rows.push_back({-1, y - 1, x - 1}); };
    const auto add_tag = [&](Tag tag, int x, int y) {
      layout.add_separator(tag);
      place(x, y);
    };
    if (is_numbered_) layout.add_text(minicpm::number_tag());
    layout.add_text(minicpm::kOverviewTags.before);
    layout.add_piece(0);
    for (int cell = 0; cell < overview.area(); ++cell) {
      place(stretched(cell % overview.width, overview.width, canvas.width),
            stretched(cell / overview.width, overview.height, canvas.height));
    }
    add_tag(kImageEnd, canvas.width, canvas.height);
    for (int piece = 1; piece < layout.piece_count(); ++piece) {
      const Point tile = recipe.cutouts()[piece].tile;
      const Point first{tile.x * slice.width, tile.y * slice.height};
      if (piece > 1 && tile.x == 0) add_tag(kNewline, canvas.width, first.y - 1);
      add_tag(kSliceStart, first.x, first.y);
      layout.add_piece(piece);
      for (int cell = 0; cell < slice.area(); ++cell)
        place(first.x + cell % slice.width, first.y + cell / slice.width);
      add_tag(kSliceEnd, first.x + slice.width - 1, first.y + slice.height - 1);
    }
    layout.set_positions(std::move(positions));
  }

  void export_to(Export& gguf) const override {
    tower_->export_to(gguf);
    gguf.put(kTags, {{tags_->rows, tags_->columns}, tags_});
  }

 private:
  std::unique_ptr<VisionFamily> tower_;
  Weight tags_;
  bool is_numbered_;
};

}  // namespace

extern const Entry kEntry = entry<MinicpmV47>("minicpm-v4.7", [](const Source& source) {
  return source.declares("minicpmv4_7", "minicpmv4_7");
});

}  // namespace percepta::families::minicpm_v47

#include "families/layout.h"

#include "base/error.h"

namespace percepta::families {

void Layout::add_text(std::string_view text) {
  if (text.empty()) return;
  if (parts_.back().rows > 0) parts_.emplace_back();
  parts_.back().text += text;
}

void Layout::add_piece(int piece) {
  const auto [grid, before, after] = pieces_.at(piece);
  add({piece, 0, before});
  add({piece, before, grid.area(), Point{}});
  add({piece, before + grid.area(), after});
}

void Layout::add_all_pieces() {
  for (int piece = 0; piece < piece_count(); ++piece) add_piece(piece);
}

void Layout::add_cells(int piece, Point first, int count) {
  const PieceRows& rows = pieces_.at(piece);
  add({piece, rows.before + int64_t{first.y} * rows.grid.width + first.x, count, first});
}

void Layout::add(const Run& run) {
  if (run.count == 0) return;
  if (run.count < 0 || run.first < 0 ||
      (run.piece != Run::kSeparator && run.first + run.count > pieces_.at(run.piece).count())) {
    fail(Fault::kInternal, "layout: piece {} has no rows {} to {}", run.piece, run.first,
         run.first + run.count);
  }
  runs_.push_back(run);
  parts_.back().rows += run.count;
  rows_ += run.count;
}

}  // namespace percepta::families

#include "families/prompt_layout.h"

#include <algorithm>

#include "base/error.h"

namespace percepta::families {

void PromptLayout::add_text(std::string_view text) {
  if (text.empty()) return;
  if (parts_.back().rows > 0) parts_.emplace_back();
  parts_.back().text += text;
}

void PromptLayout::add_piece(int piece, int time) {
  const auto [grid, before, after] = pieces_.at(piece);
  add({piece, 0, before});
  add({piece, before, grid.area(), Point{}, time});
  add({piece, before + grid.area(), after});
}

void PromptLayout::add_piece(int piece, Markers markers) {
  add_text(markers.before);
  add_piece(piece);
  add_text(markers.after);
}

void PromptLayout::add_all_pieces(Markers markers) {
  add_text(markers.before);
  for (int piece = 0; piece < piece_count(); ++piece) add_piece(piece);
  add_text(markers.after);
}

void PromptLayout::add_cells(int piece, Point first, int count) {
  const PieceRows& rows = pieces_.at(piece);
  add({piece, rows.before + int64_t{first.y} * rows.grid.width + first.x, count, first});
}

void PromptLayout::add(const Run& run) {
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

void PromptLayout::set_pictures(std::span<const PromptLayout* const> pictures) {
  if (pictures.size() == 1) {
    *this = *pictures.front();
    return;
  }
  parts_.clear();
  int first_piece = 0;
  for (int number = 0; number < std::ssize(pictures); ++number) {
    const PromptLayout& picture = *pictures[number];
    if (picture.first_padding_ || picture.own_positions_) {
      fail(Fault::kInput,
           "this model's rows of several pages cannot be joined; choose one page at a time with "
           "the pages option");
    }
    for (const Part& part : picture.parts_) parts_.push_back({part.text, part.rows, number});
    for (Run run : picture.runs_) {
      if (run.piece != Run::kSeparator) run.piece += first_piece;
      runs_.push_back(run);
    }
    rows_ += picture.rows_;
    first_piece += picture.piece_count();
  }
}

RowPositions PromptLayout::indexed_positions() const {
  constexpr Point kNowhere{-1, -1};
  RowPositions positions;
  Point place = kNowhere;
  for (const Run& run : runs_) {
    if (run.cell) place = *run.cell;
    for (int64_t row = 0; row < run.count; ++row) {
      positions.of_rows.push_back({positions.next++, place.y, place.x});
      place = run.cell ? Point{place.x + 1, place.y} : kNowhere;
    }
  }
  return positions;
}

RowPositions PromptLayout::positions(Positions scheme) const {
  if (own_positions_ && scheme != Positions::kConsecutive) return *own_positions_;
  if (scheme == Positions::kIndexed) return indexed_positions();
  RowPositions positions;
  auto& [of_rows, next, of_marker] = positions;
  auto run = runs_.begin();
  for (const Part& part : parts_) {
    int32_t origin = next;
    for (int64_t left = part.rows; left > 0; left -= run->count, ++run) {
      if (scheme == Positions::kConsecutive || !run->cell) {
        for (int64_t row = 0; row < run->count; ++row, ++next)
          of_rows.push_back({next, next, next});
        origin = next;
        continue;
      }
      const int across = pieces_[run->piece].grid.width;
      const int32_t step = scheme == Positions::kMultimodal ? 1 : 0;
      for (int x = run->cell->x; x < run->cell->x + run->count; ++x) {
        of_rows.push_back({origin + step * run->time, origin + step * (run->cell->y + x / across),
                           origin + step * (x % across)});
        next = std::max(next, std::ranges::max(of_rows.back()) + 1);
      }
    }
  }
  return positions;
}

}  // namespace percepta::families

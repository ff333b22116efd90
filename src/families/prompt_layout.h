#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/geometry.h"

namespace percepta::families {

/// The rows that the graph gives for one piece: a grid in reading order, with perhaps a few others
/// (class tokens, learned markers) around it.
struct PieceRows {
  Size grid;
  int64_t before = 0;
  int64_t after = 0;

  int64_t count() const { return before + grid.area() + after; }
};

/// Text that the prompt has before and after some rows.
struct Markers {
  std::string_view before;
  std::string_view after;
};

/// How the language model numbers the rows. The numbers are those of the C interface.
enum class Positions {
  kConsecutive,
  kMultimodal,  ///< M-RoPE: time, line and column.
  kShared,      ///< A grid's rows all have one position.
  /// XD-RoPE: consecutive, with the line and column in the grid beside. A row that follows a line's
  /// cells ends that line, and any other has −1 for both.
  kIndexed,
};

/// Where the language model puts an input's rows, counted from the first.
struct RowPositions {
  std::vector<std::array<int32_t, 3>> of_rows;  ///< Time, line and column.
  int32_t next = 0;
  std::array<int32_t, 3> of_marker{-1, -1, -1};  ///< Of the last token before the first row.
};

/// An input's rows and marker text, in the order of the prompt. The row count comes from here.
class PromptLayout {
 public:
  /// Neighbouring rows of one piece, or one separator.
  struct Run {
    static constexpr int kSeparator = -1;
    int piece = 0;
    int64_t first = 0;  ///< Among the piece's rows, or among the family's separators.
    int64_t count = 0;
    /// The first row's place in the piece's grid; the rest follow in reading order.
    std::optional<Point> cell;
    int time = 0;  ///< Of a grid, in positions after the first one's in its part.
  };
  /// Text, and then rows. Either may be empty.
  struct Part {
    std::string text;
    int64_t rows = 0;
    int picture = 0;  ///< Which of the input's pictures it belongs to. Each page is one.
  };

  /// In a text, stands for the number of the picture within its prompt.
  static constexpr std::string_view kNumber = "{number}";

  explicit PromptLayout(std::vector<PieceRows> pieces) : pieces_(std::move(pieces)) {}

  void add_text(std::string_view text);
  void add_piece(int piece, int time = 0);
  void add_piece(int piece, Markers markers);
  void add_all_pieces(Markers markers = {});
  /// `count` cells of one line of a piece's grid.
  void add_cells(int piece, Point first, int count);
  void add_separator(int index = 0) { add({Run::kSeparator, index, 1}); }
  void add(const Run& run);
  /// The rows that are added from now on only fill up a fixed length, and are to be masked.
  void begin_padding() { first_padding_ = rows_; }
  /// For a model whose positions follow no scheme but its own.
  void set_positions(RowPositions positions) { own_positions_ = std::move(positions); }
  /// Lays out these pictures, whose pieces are this layout's, one after another as in a prompt.
  void set_pictures(std::span<const PromptLayout* const> pictures);

  const std::vector<PieceRows>& pieces() const { return pieces_; }
  int piece_count() const { return static_cast<int>(pieces_.size()); }
  const std::vector<Run>& runs() const { return runs_; }
  const std::vector<Part>& parts() const { return parts_; }
  int64_t rows() const { return rows_; }
  int64_t padding_rows() const { return rows_ - first_padding_.value_or(rows_); }
  /// The grid cells that follow one another within a part share an origin.
  RowPositions positions(Positions scheme) const;

 private:
  RowPositions indexed_positions() const;

  std::vector<PieceRows> pieces_;
  std::vector<Run> runs_;
  std::vector<Part> parts_{1};
  int64_t rows_ = 0;
  std::optional<int64_t> first_padding_;
  std::optional<RowPositions> own_positions_;
};

}  // namespace percepta::families

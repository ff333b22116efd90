#pragma once

#include <array>
#include <optional>
#include <vector>

#include "families/family.h"

namespace percepta::runtime {

using families::Modality;

/// All that follows from an input's size.
struct Plan {
  Modality modality = Modality::kPicture;
  std::vector<nn::Piece> pieces;
  families::Layout layout{{}};
  std::optional<media::Recipe> recipe;  ///< Of a picture.
  families::Recording recording;
};

/// Where the language model puts an input's rows, counted from the first.
struct RowPositions {
  std::vector<std::array<int32_t, 3>> of_rows;  ///< Time, line and column.
  int32_t next = 0;
};

RowPositions positions_of(const families::Layout& layout, families::Positions scheme);

}  // namespace percepta::runtime

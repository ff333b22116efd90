#pragma once

#include <span>
#include <vector>

#include "nn/vit.h"

namespace percepta::runtime {

/// For each piece, the first that has the same shape and data, and so the same rows: usually
/// itself. Blank tiles and silent windows are the common exceptions. `data` has each frame of each
/// piece.
std::vector<int> find_originals(nn::Pieces pieces, std::span<const PieceData> data);

}  // namespace percepta::runtime

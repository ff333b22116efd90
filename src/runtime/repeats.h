#pragma once

#include <span>
#include <string>
#include <vector>

#include "families/family.h"

namespace percepta::runtime {

/// For each piece, the first that has the same shape and data, and so the same rows: usually
/// itself. Blank tiles and silent windows are the common exceptions. `data` has each frame of each
/// piece.
std::vector<int> find_originals(nn::Pieces pieces, std::span<const PieceData> data);

/// Pieces of one encoder that have the same key have the same rows, whichever inputs they are from.
std::string key_of_piece(const families::Network& network, const nn::Piece& piece,
                         std::span<const PieceData> frames);

}  // namespace percepta::runtime

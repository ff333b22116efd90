#include "families/family.h"

namespace percepta::families {

std::vector<Piece> pieces_of(const Recipe& recipe) {
  std::vector<Piece> pieces;
  for (const media::Cutout& cutout : recipe.cutouts()) pieces.push_back({cutout.size()});
  return pieces;
}

std::vector<Piece> pieces_of(const AudioWindows& windows) {
  std::vector<Piece> pieces;
  for (const AudioWindow& window : windows) pieces.push_back(window.piece);
  return pieces;
}

std::vector<Piece> VisionFamily::sample_pieces() const {
  Recipe recipe({640, 480});
  tile(recipe, {});
  return pieces_of(recipe);
}

}  // namespace percepta::families

#include "families/family.h"

namespace percepta::families {

std::vector<Piece> pieces_of(const Recipe& recipe) {
  std::vector<Piece> pieces;
  for (const media::Cutout& cutout : recipe.cutouts()) pieces.push_back({cutout.size()});
  return pieces;
}

media::Prepared cut_into(const AudioWindows& windows, media::Spectrogram whole, int hop) {
  const AudioWindow& last = windows.back();
  whole.values.resize((last.samples.begin / hop + last.piece.size.width) * whole.bins);
  media::Prepared prepared;
  for (const auto& [piece, range] : windows)
    prepared.pieces.emplace_back(whole.view(range.begin / hop, piece.size.width));
  prepared.floats.push_back(std::move(whole.values));
  return prepared;
}

std::vector<Piece> pieces_of(const AudioWindows& windows) {
  std::vector<Piece> pieces;
  for (const AudioWindow& window : windows) pieces.push_back(window.piece);
  return pieces;
}

void require_at_most_minutes(int64_t samples, int minutes) {
  if (media::seconds_of(samples, media::kMelSampleRate) <= 60 * minutes) return;
  fail(Fault::kInput, "this model encodes a recording in one piece of at most {} minutes; split it",
       minutes);
}

std::vector<Piece> VisionFamily::sample_pieces() const {
  Recipe recipe({640, 480});
  tile(recipe, {});
  return pieces_of(recipe);
}

}  // namespace percepta::families

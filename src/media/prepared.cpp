#include "media/prepared.h"

namespace percepta::media {

std::shared_ptr<PieceStream> drained(PieceStream& stream, int count) {
  struct Held : PieceStream {
    std::vector<Piece> pieces;

    bool is_ready(int /*index*/) const override { return true; }
    std::optional<Piece> take(int index, std::chrono::milliseconds /*timeout*/) override {
      return pieces[index];
    }
  };
  auto held = std::make_shared<Held>();
  for (int index = 0; index < count; index = static_cast<int>(held->pieces.size())) {
    if (auto piece = stream.take(index, std::chrono::minutes(1)))
      held->pieces.push_back(*std::move(piece));
  }
  return held;
}

}  // namespace percepta::media

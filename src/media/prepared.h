#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <vector>

#include "media/image.h"

namespace percepta::media {

class PieceStream;

/// What a tower is given for each piece of one input, with the memory that it points into.
struct Prepared {
  std::vector<PieceData> pieces;
  std::vector<Image> images;
  std::vector<std::vector<float>> floats;
  /// In place of all those, for an input that is too long to be held.
  std::shared_ptr<PieceStream> stream;
};

/// Pieces that are prepared while earlier ones are encoded.
class PieceStream {
 public:
  struct Piece {
    std::vector<std::shared_ptr<const Prepared>> frames;
    /// In place of the frames: an earlier piece that has the same, and so the same rows. The rows
    /// of each must then lie together in the prompt.
    std::optional<int> repeats;
  };

  virtual ~PieceStream() = default;
  /// Whether take() would return that piece, or fail, without waiting. Only the taker may ask.
  virtual bool is_ready(int index) const = 0;
  /// Each is taken once, in order. Nothing if it is not ready within `timeout`.
  virtual std::optional<Piece> take(int index, std::chrono::milliseconds timeout) = 0;
};

/// Takes all `count` pieces now. The result gives them any number of times.
std::shared_ptr<PieceStream> drained(PieceStream& stream, int count);

}  // namespace percepta::media

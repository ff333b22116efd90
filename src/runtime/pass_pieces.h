// Which of a pass's pieces must be encoded, and which take their rows from the cache.
#pragma once

#include "runtime/queue.h"

namespace percepta::runtime {

/// A piece that a pass is to give rows.
struct PassPiece {
  TaskState* state;
  int index;
  std::vector<PieceData> frames;
  /// Its rows in the cache. If it is encoded, they are still to be written, through `to_cache`.
  std::shared_ptr<const RowCache::Piece> cached;
  float* to_cache = nullptr;
  bool is_encoded = true;

  const Plan& plan() const { return *state->task.plan; }
  int64_t floats() const { return plan().layout.pieces()[index].count() * plan().width; }
};

/// Spares the pieces that are in the cache, or equal an earlier one of the pass. That is done only
/// as a pass starts, so that it finds the pieces of the inputs just before its own.
void look_in_cache(std::span<PassPiece> pieces, RowCache& cache, int threads);

/// `rows` are those of each piece that was encoded, in turn. Has `deliver` copy those that are to
/// be cached, and returns where each piece's rows then are.
std::vector<const float*> keep_rows(
    std::span<const PassPiece> pieces, const float* rows, RowCache& cache,
    const std::function<void(std::span<const backends::Transfer>)>& deliver);

}  // namespace percepta::runtime

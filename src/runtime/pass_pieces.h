// Which of a pass's pieces must be encoded, and which take their rows from the cache.
#pragma once

#include "runtime/queue.h"

namespace percepta::runtime {

/// A piece that a pass is to give rows.
struct PassPiece {
  TaskState* state;
  int index;
  std::vector<PieceData> frames;
  /// The cache's entry for this piece's rows. It is null if the task does not use the cache.
  std::shared_ptr<const RowCache::Piece> cached;
  /// The pass writes the piece's rows here if that entry is a new one, and so still empty.
  float* to_cache = nullptr;

  bool is_encoded() const { return !cached || to_cache != nullptr; }
  const Plan& plan() const { return *state->task.plan; }
  int64_t floats() const { return plan().layout.pieces()[index].count() * plan().width; }
};

/// Spares the pieces that are in the cache, or equal an earlier one of the pass. That is done only
/// as a pass starts, so that it finds the pieces of the inputs just before its own.
void look_in_cache(std::span<PassPiece> pieces, RowCache& cache, int threads);

/// Fills the cache's new entries through `deliver`, and returns where each piece's rows then are.
/// `rows` is the pass's result, which has the rows of each encoded piece in turn.
std::vector<const float*> keep_rows(
    std::span<const PassPiece> pieces, const float* rows, RowCache& cache,
    const std::function<void(std::span<const backends::Transfer>)>& deliver);

}  // namespace percepta::runtime

#include "runtime/pass_pieces.h"

#include <algorithm>
#include <map>

#include "base/parallel.h"
#include "runtime/repeats.h"

namespace percepta::runtime {

void look_in_cache(std::span<PassPiece> pieces, RowCache& cache, int threads) {
  const auto is_cached = [](const PassPiece& piece) { return piece.state->task.caches_pieces; };
  if (std::ranges::none_of(pieces, is_cached)) return;
  std::vector<std::string> keys(pieces.size());
  parallel_for(threads, std::ssize(pieces), [&](int64_t i, int /*worker*/) {
    const PassPiece& piece = pieces[i];
    if (is_cached(piece))
      keys[i] = key_of_piece(*piece.plan().network, piece.plan().pieces[piece.index], piece.frames);
  });
  std::map<std::string_view, std::shared_ptr<const RowCache::Piece>> of_this_pass;
  for (size_t i = 0; i < pieces.size(); ++i) {
    PassPiece& piece = pieces[i];
    if (!is_cached(piece)) continue;
    std::shared_ptr<const RowCache::Piece>& known = of_this_pass[keys[i]];
    if (!known) known = cache.find_piece(keys[i]);
    if (!known) {
      auto fresh = std::make_shared<RowCache::Piece>(
          RowCache::Piece{keys[i], std::vector<float>(piece.floats())});
      piece.to_cache = fresh->rows.data();
      known = std::move(fresh);
    }
    piece.cached = known;
  }
}

std::vector<const float*> keep_rows(
    std::span<const PassPiece> pieces, const float* rows, RowCache& cache,
    const std::function<void(std::span<const backends::Transfer>)>& deliver) {
  std::vector<const float*> sources;
  std::vector<backends::Transfer> transfers;
  sources.reserve(pieces.size());
  for (const PassPiece& piece : pieces) {
    sources.push_back(piece.cached ? piece.cached->rows.data() : rows);
    if (piece.to_cache != nullptr) transfers.push_back({rows, piece.to_cache, piece.floats()});
    if (piece.is_encoded()) rows += piece.floats();
  }
  if (!transfers.empty()) deliver(transfers);
  for (const PassPiece& piece : pieces) {
    if (piece.to_cache != nullptr) cache.keep_piece(piece.cached);
  }
  return sources;
}

}  // namespace percepta::runtime

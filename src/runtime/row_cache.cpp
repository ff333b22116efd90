#include "runtime/row_cache.h"

#include <span>

namespace percepta::runtime {
namespace {

/// An entry's keys and the nodes that hold it can outweigh a pooled vector.
constexpr int64_t kBytesOfAnEntry = 512;

}  // namespace

void RowCache::keep_piece(const std::shared_ptr<const Piece>& piece) {
  pieces_.keep(piece->key, piece,
               kBytesOfAnEntry + std::ssize(std::as_bytes(std::span(piece->rows))));
}

std::optional<RowCache::Input> RowCache::find_input(const std::string& key) {
  const std::shared_ptr<const Listing> listing = inputs_.find(key);
  if (!listing) return std::nullopt;
  Input input{.warnings = listing->warnings};
  for (const std::weak_ptr<const Piece>& listed : listing->pieces) {
    if (!input.pieces.emplace_back(listed.lock())) return std::nullopt;
    keep_piece(input.pieces.back());  // This counts as a use.
  }
  return input;
}

void RowCache::keep_input(const std::string& key, Input input) {
  constexpr int64_t kBytesOfAListedPiece = 128;
  const auto listing = std::make_shared<const Listing>(
      Listing{{input.pieces.begin(), input.pieces.end()}, std::move(input.warnings)});
  inputs_.forget(key);  // An earlier listing names pieces that are gone.
  inputs_.keep(key, listing, kBytesOfAnEntry + kBytesOfAListedPiece * std::ssize(input.pieces));
  const std::scoped_lock lock(latest_mutex_);
  latest_.swap(input.pieces);
}

}  // namespace percepta::runtime

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/lru_cache.h"

namespace percepta::runtime {

/// The rows of the pieces that were encoded last. It also knows which pieces the latest inputs had,
/// so that an input which comes again need not even be decoded. Safe from several threads.
class RowCache {
 public:
  struct Piece {
    std::string key;
    std::vector<float> rows;
  };
  using Pieces = std::vector<std::shared_ptr<const Piece>>;

  struct Input {
    Pieces pieces;
    std::vector<std::string> warnings;  ///< Those that encoding gave, which a hit gives again.
  };

  explicit RowCache(int64_t bytes) : pieces_(bytes - bytes / 8), inputs_(bytes / 8) {}

  /// Returns null if the cache has no such piece.
  std::shared_ptr<const Piece> find_piece(const std::string& key) { return pieces_.find(key); }
  void keep_piece(const std::shared_ptr<const Piece>& piece);

  /// Returns nothing unless all the input's pieces are still in the cache.
  std::optional<Input> find_input(const std::string& key);
  /// The very latest input is kept whatever its size.
  void keep_input(const std::string& key, Input input);

 private:
  struct Listing {
    std::vector<std::weak_ptr<const Piece>> pieces;
    std::vector<std::string> warnings;
  };

  LruCache<std::string, Piece> pieces_;
  LruCache<std::string, Listing> inputs_;
  std::mutex latest_mutex_;
  Pieces latest_;
};

}  // namespace percepta::runtime

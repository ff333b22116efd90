#pragma once

#include <memory>
#include <vector>

#include "backends/backend.h"
#include "base/lru_cache.h"
#include "families/family.h"

namespace percepta::runtime {

/// One run of a network over some pieces.
struct Pass {
  std::unique_ptr<backends::Program> program;
  double flops = 0;
};

/// Makes passes for one back end, and keeps the latest. Safe from several threads.
class Compiler {
 public:
  explicit Compiler(backends::Backend& backend) : backend_(backend) {}

  std::shared_ptr<const Pass> pass_for(const families::Network& network, nn::Pieces pieces) const;

 private:
  using Key = std::pair<const families::Network*, std::vector<nn::Piece>>;
  static constexpr int64_t kMostBytes = int64_t{32} << 20;

  backends::Backend& backend_;
  mutable LruCache<Key, Pass> passes_{kMostBytes};
};

graph::Nodes graph_of(const families::Network& network, nn::Pieces pieces);

}  // namespace percepta::runtime

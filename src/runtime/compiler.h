#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <vector>

#include "backends/backend.h"
#include "families/family.h"

namespace percepta::runtime {

/// One run of a tower over some pieces.
struct Pass {
  std::unique_ptr<backends::Program> program;
  double flops = 0;
};

/// Makes a family's passes for one back end, and keeps the latest. Safe from several threads.
class Compiler {
 public:
  Compiler(const families::Family& family, backends::Backend& backend)
      : family_(family), backend_(backend) {}

  std::shared_ptr<const Pass> pass_for(nn::Pieces pieces) const;

 private:
  struct Entry {
    std::vector<nn::Piece> pieces;
    std::shared_ptr<const Pass> pass;
  };

  Pass compile(nn::Pieces pieces) const;

  const families::Family& family_;
  backends::Backend& backend_;
  mutable std::mutex mutex_;
  mutable std::list<Entry> latest_first_;
};

}  // namespace percepta::runtime

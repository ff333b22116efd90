#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <vector>

#include "mtmd/planner.h"

namespace percepta::mtmd {

/// What the chunks of one picture, recording or clip share. It holds no plan, since that would keep
/// the weights alive for as long as a program keeps a chunk.
struct Input {
  std::shared_ptr<const Media> media;
  int64_t rows = 0;
  double flops = 0;
};

/// The inputs of which a context has encoded some chunks, but not the last. An input is encoded
/// only as far as its chunks have been asked for, so the work stops when the program stops asking.
/// Safe from several threads.
class Encodings {
 public:
  /// Returns `count` of the input's rows from row `first` on, each filled up to `width` with zeros.
  std::vector<float> rows_of(const std::shared_ptr<const Input>& input, const Planner& planner,
                             int64_t first, int64_t count, int64_t width);

 private:
  struct Encoding;

  std::shared_ptr<const Encoding> find_or_start(const std::shared_ptr<const Input>& input,
                                                const Planner& planner);
  void forget(const std::shared_ptr<const Encoding>& encoding);

  std::mutex mutex_;
  std::list<std::shared_ptr<const Encoding>> under_way_;  ///< The latest comes first.
};

}  // namespace percepta::mtmd

#pragma once

#include <mutex>

#include "percepta/store.hpp"

namespace percepta::server {

/// An index that is opened again whenever a run has changed it. Safe from several threads.
class LiveIndex {
 public:
  LiveIndex(std::string path, Index opened, StoreLog log)
      : path_(std::move(path)), index_(std::move(opened)), log_(std::move(log)) {}

  /// Searches take turns, since each reads every vector on all the encoder's threads.
  std::vector<Hit> search(const Encoder& encoder, const std::vector<float>& query, size_t count) {
    const std::scoped_lock lock(mutex_);
    if (index_.has_changed()) index_ = Index(path_, log_);
    return index_.search(encoder, query, count);
  }

 private:
  std::string path_;
  Index index_;
  StoreLog log_;
  std::mutex mutex_;
};

}  // namespace percepta::server

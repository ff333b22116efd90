#pragma once

#include <list>
#include <memory>
#include <string>

#include "percepta/percepta.hpp"

namespace percepta::mtmd {

/// The rows of the latest inputs, so that a chat does not encode its picture on every turn. It
/// belongs to one context, whose model and options never change. The very latest are kept whatever
/// their size, since each chunk of an input asks for them.
class RowCache {
 public:
  explicit RowCache(size_t most_bytes) : most_bytes_(most_bytes) {}

  /// Null if they are not there.
  std::shared_ptr<Rows> find(const std::string& key) {
    for (auto entry = latest_first_.begin(); entry != latest_first_.end(); ++entry) {
      if (entry->first != key) continue;
      latest_first_.splice(latest_first_.begin(), latest_first_, entry);
      return entry->second;
    }
    return nullptr;
  }

  std::shared_ptr<Rows> keep(const std::string& key, Rows rows) {
    bytes_ +=
        bytes_of(*latest_first_.emplace_front(key, std::make_shared<Rows>(std::move(rows))).second);
    while (bytes_ > most_bytes_ && latest_first_.size() > 1) {
      bytes_ -= bytes_of(*latest_first_.back().second);
      latest_first_.pop_back();
    }
    return latest_first_.front().second;
  }

 private:
  static size_t bytes_of(const Rows& rows) { return rows.values.size() * sizeof(float); }

  size_t most_bytes_;
  size_t bytes_ = 0;
  std::list<std::pair<std::string, std::shared_ptr<Rows>>> latest_first_;
};

}  // namespace percepta::mtmd

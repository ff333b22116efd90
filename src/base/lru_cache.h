#pragma once

#include <algorithm>
#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <mutex>

namespace percepta {

/// Keeps the values that were used last, within a number of bytes. The very last is kept whatever
/// its size. Safe from several threads.
template <class Key, class Value>
class LruCache {
 public:
  explicit LruCache(int64_t most_bytes) : most_bytes_(most_bytes) {}

  /// Null if it is not there.
  std::shared_ptr<const Value> find(const Key& key) {
    const std::scoped_lock lock(mutex_);
    const auto found = index_.find(key);
    if (found == index_.end()) return nullptr;
    latest_first_.splice(latest_first_.begin(), latest_first_, found->second);
    return found->second->value;
  }

  /// Returns the value that is kept, which is another thread's if that came first.
  std::shared_ptr<const Value> keep(const Key& key, std::shared_ptr<const Value> value,
                                    int64_t bytes) {
    std::list<Entry> spare{{key, std::move(value), bytes}};  // Freed outside the lock.
    const std::scoped_lock lock(mutex_);
    const auto [place, is_new] = index_.try_emplace(key, spare.begin());
    if (!is_new) {
      latest_first_.splice(latest_first_.begin(), latest_first_, place->second);
      return place->second->value;
    }
    latest_first_.splice(latest_first_.begin(), spare);
    bytes_ += bytes;
    while (bytes_ > most_bytes_ && latest_first_.size() > 1) {
      bytes_ -= latest_first_.back().bytes;
      index_.erase(latest_first_.back().key);
      spare.splice(spare.end(), latest_first_, std::prev(latest_first_.end()));
    }
    return latest_first_.front().value;
  }

  void forget(const Key& key) {
    const std::scoped_lock lock(mutex_);
    if (const auto found = index_.extract(key)) {
      bytes_ -= found.mapped()->bytes;
      latest_first_.erase(found.mapped());
    }
  }

 private:
  struct Entry {
    Key key;
    std::shared_ptr<const Value> value;
    int64_t bytes;
  };

  int64_t most_bytes_;
  std::mutex mutex_;
  int64_t bytes_ = 0;
  std::list<Entry> latest_first_;
  std::map<Key, typename std::list<Entry>::iterator> index_;
};

}  // namespace percepta

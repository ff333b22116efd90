#pragma once

#include <mutex>

#include "describe/json.h"

namespace percepta::server {

/// An index that is opened again whenever a run has changed it. Safe from several threads.
class LiveIndex {
 public:
  LiveIndex(std::string path, Index opened, StoreLog log);

  /// The index as it is on disk now.
  Index current();
  /// The index to which the latest results refer.
  Index latest() const;
  /// Searches take turns, since each reads every vector on all the encoder's threads.
  std::mutex& searching() { return searching_; }
  /// Searches for duplicates take turns too, since each holds every vector in memory.
  std::mutex& comparing() { return comparing_; }

  /// How many files the current index has of each kind, and in which folders. Its `version` changes
  /// whenever the index does.
  describe::Json summary();

  /// An id is a row's number and a signature. A browser sends no key when it fetches a picture, so
  /// the signature shows that the id came from a search. It also ties the number to the file, so
  /// that an id never leads to another one after the index has changed.
  std::string id_of(const Hit& file, int64_t row) const;
  /// Returns nothing unless the id is that of a row of this index.
  std::optional<Hit> find(const Index& index, std::string_view id) const;

 private:
  std::string signature_of(std::string_view text) const;

  std::string path_;
  StoreLog log_;
  std::array<unsigned char, 32> secret_{};
  std::mutex searching_;
  std::mutex comparing_;

  mutable std::mutex mutex_;
  Index index_;

  std::mutex summarising_;
  std::optional<Index> summarised_;
  describe::Json summary_;
  int64_t summaries_ = 0;
};

}  // namespace percepta::server

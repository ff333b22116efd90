#pragma once

#include <map>
#include <set>

#include "store/manifest.h"

namespace percepta::store {

/// Finds the rows that a job already has of some content, under whatever path.
class KnownContent {
 public:
  /// `folders` were given to this run, whose entries are marked as named by now.
  KnownContent(Manifest& manifest, const std::set<std::string>& folders);

  /// The entry of the same file under a path that this run does not name: the file has moved, is
  /// reached by a link, or lies in a copy of a library that takes the original's place.
  Entry* find_former_entry(const std::string& input, const Stamp& stamp, const std::string& sha256);
  /// Any usable rows of that content. Null if there are none.
  const StoredRows* find_rows(const std::string& sha256) const;
  void add(const Entry& entry);

 private:
  void find_originals(const std::set<std::string>& folders);
  Entry* take(const std::string& key, bool must_be_unique);

  Manifest& manifest_;
  std::unordered_map<std::string, const Entry*> by_digest_;
  /// The entries that are not named, under each key by which their file could be recognised.
  std::unordered_map<std::string, std::vector<Entry*>> unnamed_;
  /// For a given folder that is a copy of a library, the original's path.
  std::map<std::string, std::string, std::less<>> originals_;
};

}  // namespace percepta::store

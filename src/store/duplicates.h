// Finds the files of an index that are copies of one another. People delete files on this word, so
// it is checked against the files as they are now.
#pragma once

#include "store/ranking.h"

namespace percepta::store {

/// From the strongest to the weakest. The numbers are those of the C interface.
enum class Likeness { kEqual, kNearEqual, kSimilar };

struct Duplicates {
  /// The weakest by which any of the files is like the first.
  Likeness likeness = Likeness::kEqual;
  /// The largest file comes first, and each score is the cosine to that one.
  std::vector<Match> files;
};

struct DuplicateSearch {
  /// Files whose vectors have at least this cosine are grouped whatever their pixels. None are at
  /// 0.
  float similar = 0;
  int threads = 1;
  /// Is told the share that is done, and may throw to cancel.
  std::function<void(double)> progress;
};

/// The groups that waste most space come first.
std::vector<Duplicates> find_duplicates(const Stored& stored, const DuplicateSearch& search);

}  // namespace percepta::store

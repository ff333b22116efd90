// Turns the scores of rows into a list of files.
#pragma once

#include "store/filter.h"

namespace percepta::store {

/// The score of rows that cannot be read or are ruled out, which is below any cosine.
inline constexpr float kNoScore = -2;

struct Match {
  Source source;
  float score = 0;
};

/// The moments at which one file matches, best first. A picture has one.
using Hit = std::vector<Match>;

/// The best `count` files, best first. Files of equal content take one place, and so do the two of
/// a Live Photo.
std::vector<Hit> rank(const Stored& stored, std::vector<float> scores, const Filter& filter,
                      int64_t count);

}  // namespace percepta::store

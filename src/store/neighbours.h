#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace percepta::store {

/// Finds the vectors that are near to one of a set, in far less time than comparing all pairs. It
/// hashes each vector by the signs of some of its coordinates, in many tables, and compares only
/// those that share a bucket. A few thousand vectors are all compared. Safe from several threads.
class Neighbours {
 public:
  /// The vectors lie one after another. They have unit length, and must outlive this.
  Neighbours(std::span<const float> vectors, int64_t width, float least_cosine);

  /// The others whose cosine to this one is high enough, in rising order.
  std::vector<int32_t> of(int32_t index) const;
  float cosine(int32_t a, int32_t b) const;

 private:
  struct Table {
    std::vector<int64_t> coordinates;
    std::vector<int32_t> members;  ///< All the vectors, by their buckets.
    std::vector<int32_t> starts;   ///< Where each bucket begins among them, and then their end.
  };

  size_t bucket_of(const Table& table, int64_t index) const;
  int differing_signs(int64_t a, int64_t b) const;

  std::span<const float> vectors_;
  int64_t width_;
  int64_t words_;
  float least_cosine_;
  int most_differing_signs_;
  std::vector<uint64_t> signs_;
  std::vector<Table> tables_;
};

}  // namespace percepta::store

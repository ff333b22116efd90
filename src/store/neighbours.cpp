#include "store/neighbours.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>
#include <numeric>
#include <random>

#include "base/numbers.h"
#include "store/cosine.h"

namespace percepta::store {

Neighbours::Neighbours(std::span<const float> vectors, int64_t width, float least_cosine)
    : vectors_(vectors),
      width_(width),
      words_(ceil_div(width, 64)),
      least_cosine_(least_cosine),
      most_differing_signs_(static_cast<int>(width)),
      signs_(vectors.size() / width * words_) {
  constexpr int64_t kFew = 2048;
  constexpr int kTables = 64;
  const int64_t count = std::ssize(vectors) / width;
  // A model's vectors share much, so their signs are taken about their mean.
  std::vector<double> mean(width);
  for (int64_t i = 0; i < count * width; ++i)
    mean[i % width] += vectors[i] / static_cast<double>(count);
  for (int64_t index = 0; index < count; ++index) {
    for (int64_t i = 0; i < width; ++i) {
      const uint64_t sign = vectors[index * width + i] > mean[i] ? 1 : 0;
      signs_[index * words_ + i / 64] |= sign << static_cast<unsigned>(i % 64);
    }
  }
  // Two vectors differ in a sign as often as their angle about the mean is a share of a half turn.
  const double spread = 1 - std::inner_product(mean.begin(), mean.end(), mean.begin(), 0.0);
  const double share =
      std::acos(std::max(1 - (1 - least_cosine) / std::max(spread, 1e-9), -1.0)) / std::numbers::pi;
  // A bucket has as many signs as still let a pair at the least cosine meet in 5 tables on average.
  const double affordable = std::log(5.0 / kTables) / std::log(std::clamp(1 - share, 1e-9, 0.999));
  const int useful = std::bit_width(static_cast<uint64_t>(count));
  int bits = count <= kFew ? 0 : std::min(static_cast<int>(affordable), useful);
  if ((1 << bits) <= kTables) bits = 0;
  if (count > kFew) {
    const auto all = static_cast<double>(width);
    most_differing_signs_ = static_cast<int>(share * all + 2 * std::sqrt(all));
  }

  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the results must repeat.
  tables_.resize(bits > 0 ? kTables : 1);
  for (Table& table : tables_) {
    for (int bit = 0; bit < bits; ++bit)
      table.coordinates.push_back(static_cast<int64_t>(random() % width));
    table.starts.resize((size_t{1} << bits) + 1);
    for (int64_t index = 0; index < count; ++index) ++table.starts[bucket_of(table, index)];
    std::partial_sum(table.starts.begin(), table.starts.end(), table.starts.begin());
    table.members.resize(count);
    for (int32_t index = 0; index < count; ++index)
      table.members[--table.starts[bucket_of(table, index)]] = index;
  }
}

size_t Neighbours::bucket_of(const Table& table, int64_t index) const {
  size_t bucket = 0;
  for (const int64_t i : table.coordinates)
    bucket = 2 * bucket + (signs_[index * words_ + i / 64] >> static_cast<unsigned>(i % 64) & 1U);
  return bucket;
}

int Neighbours::differing_signs(int64_t a, int64_t b) const {
  int count = 0;
  for (int64_t i = 0; i < words_; ++i)
    count += std::popcount(signs_[a * words_ + i] ^ signs_[b * words_ + i]);
  return count;
}

float Neighbours::cosine(int32_t a, int32_t b) const {
  float result = 0;
  cosines(vectors_.subspan(a * width_, width_), &vectors_[b * width_], 1, &result);
  return result;
}

std::vector<int32_t> Neighbours::of(int32_t index) const {
  std::vector<int32_t> found;
  for (const Table& table : tables_) {
    const size_t bucket = bucket_of(table, index);
    for (int32_t at = table.starts[bucket]; at < table.starts[bucket + 1]; ++at) {
      const int32_t other = table.members[at];
      if (other != index && differing_signs(index, other) <= most_differing_signs_)
        found.push_back(other);
    }
  }
  std::ranges::sort(found);
  found.erase(std::ranges::unique(found).begin(), found.end());
  std::erase_if(found, [&](int32_t other) { return cosine(index, other) < least_cosine_; });
  return found;
}

}  // namespace percepta::store

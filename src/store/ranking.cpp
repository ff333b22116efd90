#include "store/ranking.h"

#include <algorithm>
#include <unordered_set>

#include "base/text.h"

namespace percepta::store {
namespace {

/// Remembers the files that have taken a place.
class Places {
 public:
  /// Returns false if a copy of the file, or its twin in a Live Photo, has one already.
  bool take(const Source& file) {
    const bool is_new = file.sha256.empty() || contents_.insert(file.sha256).second;
    // A phone saves a Live Photo as a picture and a clip of three seconds, under one name.
    constexpr double kLongestLiveClip = 6;
    const bool is_still = file.kind == Kind::kPicture && file.page == 0;
    const bool is_live =
        file.kind == Kind::kVideo && file.seconds > 0 && file.seconds <= kLongestLiveClip;
    if (!is_still && !is_live) return is_new;
    const std::string stem = lower_case(fs::path(file.input).replace_extension().string());
    (is_still ? stills_ : live_clips_).insert(stem);
    return is_new && !(is_still ? live_clips_ : stills_).contains(stem);
  }

 private:
  std::unordered_set<std::string> contents_;
  std::unordered_set<std::string> stills_;
  std::unordered_set<std::string> live_clips_;
};

/// The rows of the file's best moments, best first. A further moment must stand out from the
/// `usual` score nearly as far as the best does. Frames or windows that follow one another are one
/// moment, so a scene that does not change counts once.
std::vector<int64_t> best_rows(const Source& file, std::span<const float> scores, float usual) {
  constexpr size_t kMostMoments = 5;
  constexpr float kSlack = 0.25F;
  const float best = std::ranges::max(scores.subspan(file.first_row, file.rows));
  const float least = best - kSlack * std::max(best - usual, 0.0F);
  std::vector<int64_t> rows;
  for (int64_t row = file.first_row; row < file.first_row + file.rows; ++row) {
    if (scores[row] < least) continue;
    if (rows.empty() || file.page > 0 || scores[row - 1] < least) rows.push_back(row);
    if (scores[row] > scores[rows.back()]) rows.back() = row;
  }
  std::ranges::stable_sort(rows, std::greater(), [&](int64_t row) { return scores[row]; });
  rows.resize(std::min(rows.size(), kMostMoments));
  return rows;
}

float mean_of(std::span<const float> scores) {
  double sum = 0;
  double count = 0;
  for (const float score : scores) {
    sum += score != kNoScore ? score : 0;
    count += score != kNoScore ? 1 : 0;
  }
  return static_cast<float>(sum / std::max(count, 1.0));
}

}  // namespace

std::vector<Hit> rank(const Stored& stored, std::vector<float> scores, const Filter& filter,
                      int64_t count) {
  const float usual = mean_of(scores);
  filter.apply(stored, scores, kNoScore);
  // A heap gives rows for as long as they are needed, since several may be of one file.
  std::vector<int64_t> heap;
  for (int64_t row = 0; row < std::ssize(scores); ++row) {
    if (scores[row] != kNoScore) heap.push_back(row);
  }
  const auto is_worse = [&](int64_t a, int64_t b) {
    return scores[a] < scores[b] || (scores[a] == scores[b] && b < a);
  };
  std::ranges::make_heap(heap, is_worse);
  std::vector<Hit> hits;
  std::vector<bool> is_seen(scores.size());
  Places places;
  for (; std::ssize(hits) < count && !heap.empty(); heap.pop_back()) {
    std::ranges::pop_heap(heap, is_worse);
    if (is_seen[heap.back()]) continue;
    const Source file = stored.input_of(heap.back());
    std::fill_n(is_seen.begin() + file.first_row, file.rows, true);
    if (!filter.admits_date(file) || !places.take(file)) continue;
    Hit& hit = hits.emplace_back();
    for (const int64_t row : best_rows(file, scores, usual))
      hit.push_back({stored.source_of(row), scores[row]});
  }
  return hits;
}

}  // namespace percepta::store

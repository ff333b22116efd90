#include "families/parts/speaker_cache.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <numeric>
#include <utility>

namespace percepta::families {
namespace {

constexpr float kNever = -std::numeric_limits<float>::infinity();
constexpr float kLog2 = std::numbers::ln2_v<float>;

std::vector<size_t> highest(std::span<const float> scores, size_t count) {
  std::vector<size_t> order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t i) { return scores[i]; });
  order.resize(std::min(count, order.size()));
  return order;
}

}  // namespace

std::vector<float> SpeakerCache::context() const {
  std::vector<float> all;
  for (const auto* frames : {&clearest_, &latest_}) {
    for (const Frame& frame : *frames) std::ranges::copy(frame.embedding, std::back_inserter(all));
  }
  return all;
}

void SpeakerCache::add(std::span<const float> of_context, std::span<const float> embeddings,
                       std::span<const float> chances) {
  const size_t width = silence_.embedding.size();
  const size_t speakers = silence_.chances.size();
  const auto row = [](std::span<const float> rows, size_t index, size_t columns) {
    const std::span<const float> values = rows.subspan(index * columns, columns);
    return std::vector(values.begin(), values.end());
  };
  for (Frame& frame : latest_) {
    frame.chances = row(of_context, clearest_.size(), speakers);
    clearest_.push_back(std::move(frame));
  }
  latest_.clear();
  const size_t count = embeddings.size() / width;
  for (size_t i = 0; i < count; ++i) {
    (i + kLatest < count ? clearest_ : latest_)
        .push_back({row(embeddings, i, width), row(chances, i, speakers)});
  }
  compress();
}

/// High where that speaker is heard alone.
std::vector<float> SpeakerCache::scores_of(size_t speaker) const {
  const auto log_of = [](float chance) { return std::log(std::max(chance, 0.25F)); };
  std::vector<float> scores;
  for (const Frame& frame : clearest_) {
    float all_silent = 0;
    for (const float chance : frame.chances) all_silent += log_of(1 - chance);
    const float own = frame.chances[speaker];
    scores.push_back(own > 0.5F ? log_of(own) - log_of(1 - own) + all_silent + kLog2 : kNever);
  }
  const size_t share = std::max<size_t>(kLength / silence_.chances.size(), 1) - 1;
  const auto is_clear = [](float score) { return score > 0; };
  if (std::cmp_greater_equal(std::ranges::count_if(scores, is_clear), share / 2))
    std::ranges::replace_if(scores, std::not_fn(is_clear), kNever);
  for (float& score : std::span(scores).subspan(kLength)) score += 0.05F;
  // So that a speaker who is never clear is not crowded out.
  for (const size_t frame : highest(scores, share * 3 / 4)) scores[frame] += 2 * kLog2;
  for (const size_t frame : highest(scores, share * 3 / 2)) scores[frame] += kLog2;
  return scores;
}

void SpeakerCache::compress() {
  std::vector<float> scores;
  for (size_t speaker = 0; speaker < silence_.chances.size(); ++speaker) {
    std::ranges::copy(scores_of(speaker), std::back_inserter(scores));
    scores.push_back(-kNever);
  }
  clearest_.push_back(silence_);
  std::vector<size_t> chosen = highest(scores, kLength);
  std::erase_if(chosen, [&](size_t i) { return scores[i] == kNever; });
  std::ranges::sort(chosen);
  std::vector<Frame> kept(kLength, silence_);
  std::ranges::transform(chosen, kept.begin(),
                         [&](size_t i) { return clearest_[i % clearest_.size()]; });
  clearest_ = std::move(kept);
}

}  // namespace percepta::families

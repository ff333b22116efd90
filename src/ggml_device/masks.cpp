#include "ggml_device/masks.h"

#include <span>

#include "base/parallel.h"
#include "formats/encoding.h"

namespace percepta::ggml_device {
namespace {

using graph::Range;
using graph::Segment;

/// Projectors hide a key with minus infinity, or with a number so low that its weight is zero too.
constexpr float kHighestHiding = -3e4F;

bool is_same(Range a, Range b) { return a.begin == b.begin && a.size == b.size; }

/// The range is empty unless the row shows one run of keys as they are, and hides all others.
Range visible_in(std::span<const float> row) {
  const auto is_hidden = [](float value) { return value <= kHighestHiding; };
  const auto first = std::ranges::find_if_not(row, is_hidden);
  const auto end = std::find_if(first, row.end(), [](float value) { return value != 0; });
  if (!std::all_of(end, row.end(), is_hidden)) return {};
  return {first - row.begin(), end - first};
}

std::vector<Range> visible_by_query(const Strided& mask, int64_t queries, int threads) {
  const formats::Encoding& encoding = *formats::encoding_of_gguf_type(mask.type);
  std::vector<Range> visible(queries);
  if (mask.strides[0] != encoding.block_bytes) return visible;
  std::vector<std::vector<float>> rows(threads, std::vector<float>(mask.shape[0]));
  parallel_for(threads, queries, [&](int64_t query, int worker) {
    encoding.decode(mask.data + query * mask.strides[1], mask.shape[0], rows[worker].data());
    visible[query] = visible_in(rows[worker]);
  });
  return visible;
}

/// One segment for these queries, if they see a causal or sliding window.
std::optional<Segment> as_band(std::span<const Range> visible, Range queries) {
  Segment segment{queries, {}, {0, 0}};
  int64_t end = 0;
  segment.keys.begin = visible[queries.begin].begin;
  for (int64_t query = queries.begin; query < queries.end(); ++query) {
    const Range seen = visible[query];
    end = std::max(end, seen.end());
    segment.band.before = std::max(segment.band.before, static_cast<int32_t>(query - seen.begin));
    segment.band.after = std::max(segment.band.after, static_cast<int32_t>(seen.end() - 1 - query));
  }
  segment.keys.size = end - segment.keys.begin;
  for (int64_t query = queries.begin; query < queries.end(); ++query) {
    if (!is_same(segment.band.visible({query, 1}, segment.keys), visible[query]))
      return std::nullopt;
  }
  return segment;
}

/// One segment for each run of queries that see the same keys.
std::vector<Segment> as_blocks(std::span<const Range> visible, Range queries) {
  std::vector<Segment> blocks;
  for (int64_t query = queries.begin; query < queries.end(); ++query) {
    if (blocks.empty() || !is_same(blocks.back().keys, visible[query]))
      blocks.push_back({{query, 0}, visible[query]});
    ++blocks.back().queries.size;
  }
  return blocks;
}

}  // namespace

std::optional<std::vector<Segment>> segments_of_mask(const Strided& mask, int64_t queries,
                                                     int threads) {
  constexpr int64_t kFewestQueriesEach = 4;
  const std::vector<Range> visible = visible_by_query(mask, queries, threads);
  if (std::ranges::count(visible, 0, &Range::size) > 0) return std::nullopt;
  std::vector<Segment> segments;
  // Queries are taken in groups, of which each shares no key with the one before it.
  for (Range group; group.end() < queries;) {
    group = {group.end(), 1};
    while (group.end() < queries && visible[group.end()].begin < visible[group.end() - 1].end())
      ++group.size;
    const std::vector<Segment> blocks = as_blocks(visible, group);
    const bool may_be_band = blocks.size() > 1 && mask.shape[0] == queries;
    if (const auto band = may_be_band ? as_band(visible, group) : std::nullopt) {
      segments.push_back(*band);
    } else {
      segments.insert(segments.end(), blocks.begin(), blocks.end());
    }
  }
  if (std::ssize(segments) > ceil_div(queries, kFewestQueriesEach)) return std::nullopt;
  return segments;
}

}  // namespace percepta::ggml_device

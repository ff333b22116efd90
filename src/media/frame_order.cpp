#include "media/frame_order.h"

#include <algorithm>

namespace percepta::media {
namespace {

using Packets = std::span<const PacketFacts>;
using Group = std::vector<int32_t>;

/// No codec moves a picture further than this between decoding and showing it.
constexpr int kFurthestMove = 32;

/// Returns nothing if the bitstream's numbers make no sense, as after damage.
std::optional<Group> in_picture_order(Packets packets, const Group& group) {
  const auto order_of = [&](int32_t packet) { return packets[packet].picture_order; };
  Group sorted = group;
  std::ranges::sort(sorted, {}, order_of);
  if (!order_of(sorted.front()) || std::ranges::adjacent_find(sorted, {}, order_of) != sorted.end())
    return std::nullopt;
  const auto is_near = [](int32_t a, int32_t b) { return std::abs(a - b) <= 2 * kFurthestMove; };
  return std::ranges::equal(sorted, group, is_near) ? std::optional(sorted) : std::nullopt;
}

/// The most pictures that are decoded before some picture, and shown after it.
int reorder_depth_of(const Group& as_shown) {
  int64_t depth = 0;
  for (size_t i = 0; i < as_shown.size(); ++i) {
    const auto later =
        std::span(as_shown).subspan(i, std::min<size_t>(as_shown.size() - i, kFurthestMove));
    depth = std::max<int64_t>(
        depth, std::ranges::count_if(later, [&](int32_t packet) { return packet < as_shown[i]; }));
  }
  return static_cast<int>(depth);
}

}  // namespace

FrameOrder::FrameOrder(Packets packets, double longest_gap) : ranks(packets.size(), -1) {
  // What comes before the first keyframe cannot be decoded.
  Group group;
  for (int32_t packet = 0; packet < std::ssize(packets); ++packet) {
    if (packets[packet].is_second_field) continue;
    if (packets[packet].is_key && !group.empty()) {
      add_group(packets, group, longest_gap);
      group.clear();
    }
    if (packets[packet].is_key || !group.empty()) group.push_back(packet);
  }
  if (!group.empty()) add_group(packets, group, longest_gap);
}

/// A group is a keyframe and the packets up to the next. All are shown before the next group's.
void FrameOrder::add_group(Packets packets, Group group, double longest_gap) {
  const int32_t keyframe = group.front();
  std::vector<double> times;
  for (const int32_t packet : group) {
    if (!packets[packet].is_hidden) times.push_back(packets[packet].time);
  }
  const bool may_be_decoding_times = std::ranges::is_sorted(times);
  std::ranges::sort(times);

  // FFmpeg misplaces what follows a cut in an edit list by a frame or two.
  const auto time_of = [&](int32_t packet) { return packets[packet].time; };
  const bool follows_cut = ends_hidden_ || packets[std::ranges::min(group, {}, time_of)].is_hidden;
  bool jumps = false;
  if (!frames.empty() && !times.empty()) {
    const double last = frames.back().time;
    const double step = frames.size() > 1 ? last - frames[frames.size() - 2].time : 1;
    const double gap = times.front() + offset_ - last;
    jumps = gap < 0 || (follows_cut && gap != step) ||
            (frames.size() > 1 && gap > std::max(longest_gap, 10 * step));
    if (jumps) offset_ += step - gap;
  }

  const std::optional<Group> by_bitstream =
      may_be_decoding_times || jumps ? in_picture_order(packets, group) : std::nullopt;
  std::ranges::stable_sort(group, {}, time_of);
  is_repaired |= jumps || (by_bitstream && *by_bitstream != group);
  if (by_bitstream) group = *by_bitstream;
  ends_hidden_ = packets[group.back()].is_hidden;
  reorder_depth = std::max(reorder_depth, reorder_depth_of(group));

  // Pictures that are shown before the very first keyframe refer to some that are not there.
  bool can_be_decoded = next_rank_ > 0;
  auto next_time = times.begin();
  for (const int32_t packet : group) {
    ranks[packet] = next_rank_++;
    can_be_decoded |= packet == keyframe;
    if (packets[packet].is_hidden) continue;
    const double time = *next_time++ + offset_;
    if (!can_be_decoded || (!frames.empty() && time <= frames.back().time)) continue;
    const bool is_paired = packet + 1 < std::ssize(packets) && packets[packet + 1].is_second_field;
    frames.push_back({ranks[packet], packet + (is_paired ? 1 : 0), time});
  }
}

}  // namespace percepta::media

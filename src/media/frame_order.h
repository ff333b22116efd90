// Works out the order and the times of a video's frames, where its container may have them wrong.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace percepta::media {

/// What is known of a packet without decoding it.
struct PacketFacts {
  double time = 0;  ///< In ticks: when it is shown or, if the container does not say, decoded.
  /// Sorts the packets from one keyframe to the next as the bitstream shows them.
  std::optional<int64_t> picture_order;
  bool is_key = false;
  bool is_hidden = false;        ///< An edit leaves it out, though others may refer to it.
  bool is_second_field = false;  ///< It completes the frame of the packet before.
};

struct FrameOrder {
  struct Frame {
    int32_t rank;
    int32_t last_packet;  ///< A decoder that has had this packet can give the frame.
    double time;          ///< In ticks.
  };

  /// Each packet's place in the order in which a decoder gives pictures, or -1 if it gives none.
  std::vector<int32_t> ranks;
  std::vector<Frame> frames;  ///< Those that are shown. Their ranks and times ascend.
  int reorder_depth = 0;      ///< The most pictures that a decoder must hold back.
  bool is_repaired = false;   ///< The container's times had the wrong order, or jumped.

  /// Frames play on without a pause where the times run backwards, as in joined files, and after a
  /// cut. The same holds where they leap ahead by over `longest_gap`, unless the frames are that
  /// far apart anyway.
  FrameOrder(std::span<const PacketFacts> packets, double longest_gap);

 private:
  void add_group(std::span<const PacketFacts> packets, std::vector<int32_t> group,
                 double longest_gap);

  int32_t next_rank_ = 0;
  bool ends_hidden_ = false;  ///< An edit hides the last picture so far.
  double offset_ = 0;         ///< From the container's times to the frames'.
};

}  // namespace percepta::media

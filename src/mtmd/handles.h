// What libmtmd's handles hold.
#pragma once

#include <mtmd-helper.h>

#include <algorithm>
#include <array>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "mtmd/report.h"
#include "percepta/percepta.hpp"

namespace percepta::mtmd {

/// A decoded picture or recording. One without data only serves to count tokens.
struct Media {
  bool is_sound = false;
  uint32_t width = 0;  ///< For sound, its samples by 1.
  uint32_t height = 0;
  std::vector<unsigned char> data;
};

struct Input {
  std::shared_ptr<const Media> media;
  Plan plan;
};

/// Of an input's rows, those between two markers.
struct Span {
  int64_t first_row = 0;
  int64_t rows = 0;
  /// Under M-RoPE, each row's time, line and column from the span's start. Else they are
  /// consecutive, and this is empty.
  std::vector<std::array<int32_t, 3>> positions;
  /// Under XD-RoPE, the number of the picture. The positions are then the plan's own.
  std::optional<int32_t> picture;

  /// One more than the highest position on an axis.
  int32_t extent(int axis) const {
    int32_t highest = 0;
    for (const auto& position : positions) highest = std::max(highest, position[axis]);
    return highest + 1;
  }
};

/// Without a tower for sound, the usual one, so that planning can say what is missing.
inline int sample_rate_of(const Encoder& encoder) {
  const percepta_tower_info* tower = encoder.tower(PERCEPTA_SOUND);
  return tower != nullptr ? tower->sample_rate : PERCEPTA_SAMPLE_RATE;
}

}  // namespace percepta::mtmd

struct mtmd_context {
  percepta::Encoder encoder;
  const llama_vocab* vocabulary = nullptr;
  std::string marker;
  bool uses_mrope = false;
  bool prints_timings = false;
  int64_t most_batch_rows = 0;
  /// Of the latest call's inputs, whose further chunks are likely to be asked for next.
  std::map<std::shared_ptr<const percepta::mtmd::Input>, percepta::Rows> latest;
  std::vector<float> output;
};

struct mtmd_bitmap {
  std::shared_ptr<const percepta::mtmd::Media> media;
  std::string id;
  bool is_video_frame = false;
  /// If it is set, it yields the bitmaps and the text that this one stands for.
  mtmd_bitmap_lazy_callback expand = nullptr;
  void* user = nullptr;
};

struct mtmd_image_tokens {
  std::shared_ptr<const percepta::mtmd::Input> input;  ///< Null in a placeholder.
  percepta::mtmd::Span span;
  std::string id;
};

struct mtmd_input_chunk {
  mtmd_input_chunk_type type = MTMD_INPUT_CHUNK_TYPE_TEXT;
  std::vector<llama_token> text;
  mtmd_image_tokens media;  ///< Of sound too.
};

struct mtmd_input_chunks {
  std::vector<mtmd_input_chunk> all;
};

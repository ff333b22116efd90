// What libmtmd's handles hold.
#pragma once

#include <mtmd-helper.h>

#include <vector>

#include "mtmd/report.h"
#include "mtmd/row_cache.h"

namespace percepta::mtmd {

/// A decoded picture or recording. One without data only serves to count tokens.
struct Media {
  bool is_sound = false;
  uint32_t width = 0;  ///< For sound, its samples by 1.
  uint32_t height = 0;
  std::vector<unsigned char> data;
  std::string digest;  ///< Of the content and the shape.
};

struct Input {
  std::shared_ptr<const Media> media;
  Plan plan;
};

/// Of an input's rows, those between two markers. Is saved as it lies in memory.
struct Span {
  int64_t first_row = 0;
  int64_t rows = 0;
  /// The length of their lines under M-RoPE, or 0 if their positions are consecutive.
  int64_t columns = 0;
};

}  // namespace percepta::mtmd

struct mtmd_context {
  percepta::Encoder encoder;
  const llama_vocab* vocabulary = nullptr;
  std::string marker;
  bool uses_mrope = false;
  bool prints_timings = false;
  int64_t most_batch_rows = 0;
  percepta::mtmd::RowCache cache;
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

// What our handles hold.
#pragma once

#include <algorithm>
#include <array>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "mtmd/companion.h"
#include "mtmd/encodings.h"
#include "mtmd/handle.h"
#include "mtmd/planner.h"
#include "mtmd/report.h"

namespace percepta::mtmd {

using Position = std::array<int32_t, 3>;

/// Of an input's rows, those between two markers.
struct Span {
  int64_t first_row = 0;
  int64_t rows = 0;
  /// Under M-RoPE, each row's time, line and column from the span's start. Else they are
  /// consecutive, and this is empty.
  std::vector<Position> positions;
  /// Under XD-RoPE, the number of the picture. The positions are then the plan's own.
  std::optional<int32_t> picture;

  /// One more than the highest position on an axis.
  int32_t extent(int axis) const {
    int32_t highest = 0;
    for (const auto& position : positions) highest = std::max(highest, position[axis]);
    return highest + 1;
  }
};

struct Context : Handle {
  Planner planner;
  Companion companion;
  const llama_vocab* vocabulary = nullptr;
  /// Of the rows that the language model takes. Narrower ones are filled up with zeros.
  int64_t width = 0;
  std::string marker;
  bool uses_mrope = false;
  int64_t most_batch_rows = 0;
  Encodings encodings;
  /// Empty if the companion has the latest rows.
  std::optional<std::vector<float>> output{std::in_place};

  const Encoder& encoder() const { return planner.encoder(); }

  /// Has the companion run a function that encodes one of its chunks.
  template <auto& Function>
  int32_t encode_upstream(auto... arguments) {
    mtmd_context* const theirs = companion.get(Companion::kItsChunks);
    output.reset();
    return upstream::call<Function>(theirs, arguments...);
  }
};

struct Bitmap : Handle {
  std::shared_ptr<const Media> media;
  std::string id;
  /// If it is set, it yields the bitmaps and the text that this one stands for.
  mtmd_bitmap_lazy_callback expand = nullptr;
  void* user = nullptr;
  /// It has been given a property that only upstream knows, and which `twin` holds.
  bool needs_upstream = false;
  upstream::Owned<mtmd_bitmap, ::mtmd_bitmap_free> twin;
};

struct ImageTokens : Handle {
  std::shared_ptr<const Input> input;  ///< Null in a placeholder.
  Span span;
  std::string id;
};

struct Chunk : Handle {
  mtmd_input_chunk_type type = MTMD_INPUT_CHUNK_TYPE_TEXT;
  std::vector<llama_token> text;
  ImageTokens media;  ///< Of sound too.
};

struct Chunks : Handle {
  std::vector<Chunk> all;
  /// In their place, if upstream has tokenized the prompt.
  upstream::Owned<mtmd_input_chunks, ::mtmd_input_chunks_free> twin;
};

struct Batch : Handle {
  Context* context = nullptr;
  std::vector<const ImageTokens*> members;
  int64_t rows = 0;
  double flops = 0;
  std::map<const ImageTokens*, std::vector<float>> results;
  /// In their place, if the chunks are upstream's.
  upstream::Owned<mtmd_batch, ::mtmd_batch_free> twin;
};

}  // namespace percepta::mtmd

// Feeds chunks to the language model.
#include <fmt/format.h>

#include <bit>
#include <optional>

#include "mtmd/functions.h"
#include "mtmd/handles.h"

namespace percepta::mtmd {
namespace {

/// One chunk's way into one sequence.
struct Feed {
  llama_context* model;
  llama_pos first_position;
  llama_seq_id sequence;
  int64_t batch_size;
  bool wants_last_logits = false;

  /// `add(batch, index)` adds an entry and returns its place; `done(first, count)` follows each
  /// batch. Returns llama.cpp's status.
  template <class Add, class Done>
  int32_t run(int64_t count, const Add& add, const Done& done) const {
    require(batch_size > 0, "n_batch must be positive");
    const std::unique_ptr<llama_batch_ext, void (*)(llama_batch_ext*)> batch(
        llama_batch_ext_init(model), llama_batch_ext_free);
    const int64_t most = std::min<int64_t>(batch_size, llama_n_batch(model));
    for (int64_t first = 0; first < count; first += most) {
      const int64_t end = std::min(first + most, count);
      llama_batch_ext_clear(batch.get());
      for (int64_t i = first; i < end; ++i) {
        const int32_t place = add(batch.get(), i);
        require(place >= 0, "the language model refused a token or its sequence");
        if (wants_last_logits && i + 1 == count)
          llama_batch_ext_set_output_logits(batch.get(), place, true);
      }
      if (const int32_t status = llama_process(model, LLAMA_PROCESS_TYPE_DECODE, batch.get())) {
        report(
            GGML_LOG_LEVEL_ERROR,
            fmt::format("the language model failed with status {}; is its context full?", status));
        return status;
      }
      if (const int32_t status = done(first, end - first)) return status;
    }
    return 0;
  }
};

int32_t feed_text(const Feed& feed, const std::vector<llama_token>& tokens) {
  const auto add = [&](llama_batch_ext* batch, int64_t i) {
    const int32_t place = llama_batch_ext_add_token(batch, feed.sequence, tokens[i]);
    const auto position = static_cast<llama_pos>(feed.first_position + i);
    return llama_batch_ext_set_pos(batch, place, &position) ? place : -1;
  };
  return feed.run(std::ssize(tokens), add, [](int64_t, int64_t) { return 0; });
}

/// While it lives, rows see each other in both directions.
class Bidirectional {
 public:
  /// Narrows the feed's batches to those that the model takes at once.
  Bidirectional(Feed& feed, int64_t rows) : model_(feed.model) {
    feed.batch_size = std::min<int64_t>(feed.batch_size, llama_n_ubatch(model_));
    if (rows > feed.batch_size) {
      report(
          GGML_LOG_LEVEL_WARN,
          fmt::format("the {0} rows of an image should be decoded at once, but are decoded {1} at "
                      "a time, as in llama.cpp; set the batch and the micro-batch to {0} or more",
                      rows, feed.batch_size));
    }
    llama_set_causal_attn(model_, false);
  }
  Bidirectional(const Bidirectional&) = delete;
  Bidirectional& operator=(const Bidirectional&) = delete;
  ~Bidirectional() { llama_set_causal_attn(model_, true); }

 private:
  llama_context* model_;
};

int32_t feed_rows(Feed feed, const Context& context, const Chunk& chunk, const float* rows,
                  mtmd_helper_post_decode_callback callback, void* user) {
  const int32_t width = llama_model_n_embd_inp(llama_get_model(feed.model));
  const auto position_of = [&](int64_t row) {
    const mtmd_decoder_pos at =
        own::mtmd_image_tokens_get_decoder_pos(&chunk.media, feed.first_position, row);
    return std::bit_cast<std::array<llama_pos, 4>>(std::array{at.t, at.y, at.x, at.z});
  };
  const auto add = [&](llama_batch_ext* batch, int64_t row) {
    const int32_t place = llama_batch_ext_add_embd(
        batch, feed.sequence, {rows + row * width, 1, static_cast<size_t>(width)});
    return llama_batch_ext_set_pos(batch, place, position_of(row).data()) ? place : -1;
  };
  const auto done = [&](int64_t first, int64_t count) {
    if (callback == nullptr) return 0;
    const int32_t axes = context.uses_mrope ? 4 : 1;
    std::vector<llama_pos> positions;
    for (int axis = 0; axis < axes; ++axis) {
      for (int64_t row = first; row < first + count; ++row)
        positions.push_back(position_of(row)[axis]);
    }
    const mtmd_helper_embd_batch batch{static_cast<int32_t>(count),
                                       rows + first * width,
                                       width,
                                       positions.data(),
                                       axes,
                                       feed.sequence};
    return callback(&batch, user);
  };
  std::optional<Bidirectional> bidirectional;
  if (own::mtmd_decode_use_non_causal(&context, &chunk))
    bidirectional.emplace(feed, chunk.media.span.rows);
  return feed.run(chunk.media.span.rows, add, done);
}

}  // namespace

int32_t own::mtmd_helper_decode_image_chunk(Context* context, llama_context* model,
                                            const Chunk* chunk, float* rows, llama_pos first,
                                            llama_seq_id sequence, int32_t batch_size,
                                            llama_pos* next,
                                            mtmd_helper_post_decode_callback callback, void* user) {
  require(chunk->type != MTMD_INPUT_CHUNK_TYPE_TEXT,
          "this chunk is text, and has no rows to decode");
  return or_else(1, [&] {
    const int32_t status =
        feed_rows({model, first, sequence, batch_size}, *context, *chunk, rows, callback, user);
    if (status == 0) *next = first + mtmd_input_chunk_get_n_pos(chunk);
    return status;
  });
}

int32_t own::mtmd_helper_eval_chunk_single(Context* context, llama_context* model,
                                           const mtmd_input_chunk* chunk, llama_pos first,
                                           llama_seq_id sequence, int32_t batch_size,
                                           bool wants_last_logits, llama_pos* next) {
  return or_else(1, [&] {
    const Chunk* const ours = as_own(chunk);
    if (ours == nullptr) {
      return context->encode_upstream<::mtmd_helper_eval_chunk_single>(
          model, chunk, first, sequence, batch_size, wants_last_logits, next);
    }
    if (const int32_t status = mtmd_encode_chunk(context, chunk)) return status;
    const Feed feed{model, first, sequence, batch_size, wants_last_logits};
    const int32_t status =
        ours->type == MTMD_INPUT_CHUNK_TYPE_TEXT
            ? feed_text(feed, ours->text)
            : feed_rows(feed, *context, *ours, context->output->data(), nullptr, nullptr);
    if (status == 0) *next = first + mtmd_input_chunk_get_n_pos(ours);
    return status;
  });
}

int32_t own::mtmd_helper_eval_chunks(Context* context, llama_context* model, const Chunks* chunks,
                                     llama_pos first, llama_seq_id sequence, int32_t batch_size,
                                     bool wants_last_logits, llama_pos* next) {
  *next = first;
  const size_t count = mtmd_input_chunks_size(chunks);
  for (size_t i = 0; i < count; ++i) {
    if (const int32_t status = mtmd_helper_eval_chunk_single(
            context, model, mtmd_input_chunks_get(chunks, i), *next, sequence, batch_size,
            wants_last_logits && i + 1 == count, next))
      return status;
  }
  return 0;
}

}  // namespace percepta::mtmd

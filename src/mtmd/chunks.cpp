// The stretches of a tokenized prompt, and their positions.
#include <algorithm>
#include <cstring>

#include "mtmd/handles.h"

namespace percepta::mtmd {
namespace {

/// Is followed by the text's tokens, or by the media's id.
struct Saved {
  std::array<char, 8> format{'p', 'e', 'r', 'c', 'h', 'n', 'k', '1'};
  int64_t type = 0;
  Span span;
};

bool is_text(const mtmd_input_chunk* chunk) { return chunk->type == MTMD_INPUT_CHUNK_TYPE_TEXT; }

}  // namespace
}  // namespace percepta::mtmd

using namespace percepta::mtmd;  // NOLINT(google-build-using-namespace)

mtmd_input_chunks* mtmd_input_chunks_init() { return new (std::nothrow) mtmd_input_chunks; }
size_t mtmd_input_chunks_size(const mtmd_input_chunks* chunks) { return chunks->all.size(); }
void mtmd_input_chunks_free(mtmd_input_chunks* chunks) { delete chunks; }

const mtmd_input_chunk* mtmd_input_chunks_get(const mtmd_input_chunks* chunks, size_t idx) {
  return idx < chunks->all.size() ? &chunks->all[idx] : nullptr;
}

mtmd_input_chunk_type mtmd_input_chunk_get_type(const mtmd_input_chunk* chunk) {
  return chunk->type;
}

const llama_token* mtmd_input_chunk_get_tokens_text(const mtmd_input_chunk* chunk,
                                                    size_t* n_tokens_output) {
  *n_tokens_output = chunk->text.size();
  return is_text(chunk) ? chunk->text.data() : nullptr;
}

const mtmd_image_tokens* mtmd_input_chunk_get_tokens_image(const mtmd_input_chunk* chunk) {
  return chunk->type == MTMD_INPUT_CHUNK_TYPE_IMAGE ? &chunk->media : nullptr;
}

size_t mtmd_input_chunk_get_n_tokens(const mtmd_input_chunk* chunk) {
  return is_text(chunk) ? chunk->text.size() : chunk->media.span.rows;
}
const char* mtmd_input_chunk_get_id(const mtmd_input_chunk* chunk) {
  return is_text(chunk) ? nullptr : chunk->media.id.c_str();
}

llama_pos mtmd_input_chunk_get_n_pos(const mtmd_input_chunk* chunk) {
  return is_text(chunk) ? static_cast<llama_pos>(chunk->text.size())
                        : mtmd_image_tokens_get_n_pos(&chunk->media);
}

mtmd_input_chunk* mtmd_input_chunk_copy(const mtmd_input_chunk* chunk) {
  return or_else(nullptr, [&] { return new mtmd_input_chunk(*chunk); });
}

void mtmd_input_chunk_free(mtmd_input_chunk* chunk) { delete chunk; }

mtmd_input_chunk* mtmd_input_chunk_get_placeholder(const mtmd_input_chunk* chunk) {
  mtmd_input_chunk* copy = mtmd_input_chunk_copy(chunk);
  if (copy != nullptr) copy->media.input = nullptr;
  return copy;
}

int32_t mtmd_input_chunk_save(const mtmd_input_chunk* chunk, char* out_buf, size_t out_len,
                              size_t* expected_out_len) {
  const Saved saved{.type = chunk->type, .span = chunk->media.span};
  const std::string_view rest =
      is_text(chunk) ? std::string_view(reinterpret_cast<const char*>(chunk->text.data()),
                                        chunk->text.size() * sizeof(llama_token))
                     : chunk->media.id;
  if (expected_out_len != nullptr) *expected_out_len = sizeof saved + rest.size();
  if (out_buf == nullptr) return 0;
  return or_else(1, [&] {
    require(out_len >= sizeof saved + rest.size(), "the buffer is too short for the chunk");
    std::memcpy(out_buf, &saved, sizeof saved);
    std::ranges::copy(rest, out_buf + sizeof saved);
    return 0;
  });
}

mtmd_input_chunk* mtmd_input_chunk_load(const char* buf, size_t len) {
  return or_else(nullptr, [&] {
    constexpr int64_t kMostRows = 1 << 30;
    Saved saved{.format = {}};
    if (len >= sizeof saved) std::memcpy(&saved, buf, sizeof saved);
    const Span& span = saved.span;
    const bool is_media =
        saved.type == MTMD_INPUT_CHUNK_TYPE_IMAGE || saved.type == MTMD_INPUT_CHUNK_TYPE_AUDIO;
    const bool is_sane =
        is_media ? span.rows > 0 && span.rows <= kMostRows && span.columns >= 0 &&
                       span.columns <= span.rows
                 : saved.type == MTMD_INPUT_CHUNK_TYPE_TEXT && len % sizeof(llama_token) == 0;
    require(
        saved.format == Saved().format && is_sane,
        "this chunk is damaged, or llama.cpp's own libmtmd saved it; evaluate the prompt again");
    const std::string_view rest(buf + sizeof saved, len - sizeof saved);
    mtmd_input_chunk chunk{static_cast<mtmd_input_chunk_type>(saved.type)};
    if (is_media) {
      chunk.media = {nullptr, span, std::string(rest)};
    } else {
      chunk.text.resize(rest.size() / sizeof(llama_token));
      std::ranges::copy(rest, reinterpret_cast<char*>(chunk.text.data()));
    }
    return new mtmd_input_chunk(std::move(chunk));
  });
}

size_t mtmd_image_tokens_get_n_tokens(const mtmd_image_tokens* image_tokens) {
  return image_tokens->span.rows;
}
const char* mtmd_image_tokens_get_id(const mtmd_image_tokens* image_tokens) {
  return image_tokens->id.c_str();
}

size_t mtmd_image_tokens_get_nx(const mtmd_image_tokens* image_tokens) {
  const Span& span = image_tokens->span;
  return span.columns > 0 ? span.columns : span.rows;
}

size_t mtmd_image_tokens_get_ny(const mtmd_image_tokens* image_tokens) {
  const Span& span = image_tokens->span;
  return span.columns > 0 ? span.rows / span.columns : 1;
}

llama_pos mtmd_image_tokens_get_n_pos(const mtmd_image_tokens* image_tokens) {
  const Span& span = image_tokens->span;
  return static_cast<llama_pos>(span.columns > 0 ? std::max(span.columns, span.rows / span.columns)
                                                 : span.rows);
}

mtmd_decoder_pos mtmd_image_tokens_get_decoder_pos(const mtmd_image_tokens* image_tokens,
                                                   llama_pos pos_0, size_t i) {
  const auto after = [&](size_t offset) { return static_cast<uint32_t>(pos_0 + offset); };
  const size_t columns = image_tokens->span.columns;
  if (columns == 0) return {after(i), after(i), after(i), after(i)};
  return {.t = after(0), .x = after(i % columns), .y = after(i / columns), .z = 0};
}

void mtmd_helper_image_get_decoder_pos(const mtmd_image_tokens* image, llama_pos pos_0,
                                       mtmd_decoder_pos* out_pos) {
  for (int64_t i = 0; i < image->span.rows; ++i)
    out_pos[i] = mtmd_image_tokens_get_decoder_pos(image, pos_0, i);
}

size_t mtmd_helper_get_n_tokens(const mtmd_input_chunks* chunks) {
  size_t total = 0;
  for (const mtmd_input_chunk& chunk : chunks->all) total += mtmd_input_chunk_get_n_tokens(&chunk);
  return total;
}

llama_pos mtmd_helper_get_n_pos(const mtmd_input_chunks* chunks) {
  llama_pos total = 0;
  for (const mtmd_input_chunk& chunk : chunks->all) total += mtmd_input_chunk_get_n_pos(&chunk);
  return total;
}

mtmd_input_chunks* mtmd_test_create_input_chunks() {
  return or_else(nullptr, [] {
    return new mtmd_input_chunks{{{MTMD_INPUT_CHUNK_TYPE_TEXT, {1, 2, 3}},
                                  {MTMD_INPUT_CHUNK_TYPE_IMAGE, {}, {nullptr, {0, 6, 3}, "test"}}}};
  });
}

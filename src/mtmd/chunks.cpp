// The chunks of a tokenized prompt, and their positions.
#include "mtmd/functions.h"
#include "mtmd/handles.h"

namespace percepta::mtmd {
namespace {

bool is_text(const Chunk* chunk) { return chunk->type == MTMD_INPUT_CHUNK_TYPE_TEXT; }

}  // namespace

Chunks* own::mtmd_input_chunks_init() { return new Chunks; }
void own::mtmd_input_chunks_free(Chunks* chunks) { delete chunks; }

size_t own::mtmd_input_chunks_size(const Chunks* chunks) {
  return chunks->twin ? upstream::call<::mtmd_input_chunks_size>(chunks->twin.get())
                      : chunks->all.size();
}

const mtmd_input_chunk* own::mtmd_input_chunks_get(const Chunks* chunks, size_t index) {
  if (chunks->twin) return upstream::call<::mtmd_input_chunks_get>(chunks->twin.get(), index);
  return index < chunks->all.size() ? as_handle<const mtmd_input_chunk*>(&chunks->all[index])
                                    : nullptr;
}

size_t own::mtmd_helper_get_n_tokens(const Chunks* chunks) {
  size_t total = 0;
  for (size_t i = 0; i < mtmd_input_chunks_size(chunks); ++i)
    total += ::mtmd_input_chunk_get_n_tokens(mtmd_input_chunks_get(chunks, i));
  return total;
}

llama_pos own::mtmd_helper_get_n_pos(const Chunks* chunks) {
  llama_pos total = 0;
  for (size_t i = 0; i < mtmd_input_chunks_size(chunks); ++i)
    total += ::mtmd_input_chunk_get_n_pos(mtmd_input_chunks_get(chunks, i));
  return total;
}

Chunks* own::mtmd_test_create_input_chunks() {
  const ImageTokens grid{
      .span = {0, 6, {{0, 0, 0}, {0, 0, 1}, {0, 0, 2}, {0, 1, 0}, {0, 1, 1}, {0, 1, 2}}},
      .id = "test"};
  return new Chunks{
      .all = {Chunk{.text = {1, 2, 3}}, Chunk{.type = MTMD_INPUT_CHUNK_TYPE_IMAGE, .media = grid}}};
}

mtmd_input_chunk_type own::mtmd_input_chunk_get_type(const Chunk* chunk) { return chunk->type; }

const llama_token* own::mtmd_input_chunk_get_tokens_text(const Chunk* chunk, size_t* count) {
  *count = chunk->text.size();
  return is_text(chunk) ? chunk->text.data() : nullptr;
}

const ImageTokens* own::mtmd_input_chunk_get_tokens_image(const Chunk* chunk) {
  return chunk->type == MTMD_INPUT_CHUNK_TYPE_IMAGE ? &chunk->media : nullptr;
}

size_t own::mtmd_input_chunk_get_n_tokens(const Chunk* chunk) {
  return is_text(chunk) ? chunk->text.size() : chunk->media.span.rows;
}

const char* own::mtmd_input_chunk_get_id(const Chunk* chunk) {
  return is_text(chunk) ? nullptr : chunk->media.id.c_str();
}

llama_pos own::mtmd_input_chunk_get_n_pos(const Chunk* chunk) {
  return is_text(chunk) ? static_cast<llama_pos>(chunk->text.size())
                        : mtmd_image_tokens_get_n_pos(&chunk->media);
}

Chunk* own::mtmd_input_chunk_copy(const Chunk* chunk) { return new Chunk(*chunk); }
void own::mtmd_input_chunk_free(Chunk* chunk) { delete chunk; }

Chunk* own::mtmd_input_chunk_get_placeholder(const Chunk* chunk) {
  auto* copy = new Chunk(*chunk);
  copy->media.input = nullptr;
  return copy;
}

size_t own::mtmd_image_tokens_get_n_tokens(const ImageTokens* tokens) { return tokens->span.rows; }
const char* own::mtmd_image_tokens_get_id(const ImageTokens* tokens) { return tokens->id.c_str(); }

size_t own::mtmd_image_tokens_get_nx(const ImageTokens* tokens) {
  const Span& span = tokens->span;
  return span.positions.empty() ? span.rows : span.extent(2);
}

size_t own::mtmd_image_tokens_get_ny(const ImageTokens* tokens) {
  const Span& span = tokens->span;
  return span.positions.empty() ? 1 : span.extent(1);
}

llama_pos own::mtmd_image_tokens_get_n_pos(const ImageTokens* tokens) {
  const Span& span = tokens->span;
  return span.positions.empty() ? static_cast<llama_pos>(span.rows)
                                : std::max({span.extent(0), span.extent(1), span.extent(2)});
}

mtmd_decoder_pos own::mtmd_image_tokens_get_decoder_pos(const ImageTokens* tokens, llama_pos first,
                                                        size_t row) {
  const auto after = [&](int64_t offset) { return static_cast<uint32_t>(first + offset); };
  const std::vector<Position>& positions = tokens->span.positions;
  if (row >= positions.size()) return {after(row), after(row), after(row), after(row)};
  const auto [time, line, column] = positions[row];
  if (const std::optional<int32_t> picture = tokens->span.picture) {
    if (line < 0) return {after(time), after(time), after(time), after(time)};
    // The second axis, which is `y`, is the column's.
    return {.t = after(time),
            .x = static_cast<uint32_t>(line),
            .y = static_cast<uint32_t>(column),
            .z = static_cast<uint32_t>(*picture)};
  }
  return {.t = after(time), .x = after(column), .y = after(line), .z = 0};
}

void own::mtmd_helper_image_get_decoder_pos(const ImageTokens* tokens, llama_pos first,
                                            mtmd_decoder_pos* positions) {
  for (int64_t row = 0; row < tokens->span.rows; ++row)
    positions[row] = mtmd_image_tokens_get_decoder_pos(tokens, first, row);
}

}  // namespace percepta::mtmd

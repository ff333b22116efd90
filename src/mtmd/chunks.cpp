// The chunks of a tokenized prompt, and their positions.
#include <algorithm>
#include <cstring>

#include "mtmd/handles.h"

namespace percepta::mtmd {
namespace {

/// Is followed by the text's tokens, or by the media's positions and then its id. Version 3, which
/// only XD-RoPE needs, has the picture's number before the positions.
struct Saved {
  std::array<char, 7> magic{'p', 'e', 'r', 'c', 'h', 'n', 'k'};
  char version = '2';
  int64_t type = 0;
  int64_t first_row = 0;
  int64_t rows = 0;
  /// How many follow. In version 1 none do, and this is the length of the grid's lines.
  int64_t positions = 0;
};

using Position = decltype(Span::positions)::value_type;

std::vector<Position> positions_in_lines(int64_t rows, int64_t columns) {
  std::vector<Position> positions;
  for (int64_t row = 0; columns > 0 && row < rows; ++row)
    positions.push_back(
        {0, static_cast<int32_t>(row / columns), static_cast<int32_t>(row % columns)});
  return positions;
}

template <class Item>
std::string_view bytes_of(const std::vector<Item>& items) {
  return {reinterpret_cast<const char*>(items.data()), items.size() * sizeof(Item)};
}

void require_sane(bool is_sane) {
  require(is_sane,
          "this chunk is damaged, or llama.cpp's own libmtmd saved it; evaluate the prompt again");
}

mtmd_image_tokens media_of(const Saved& saved, std::string_view rest) {
  constexpr int64_t kMostRows = 1 << 24;
  require_sane(saved.rows > 0 && saved.rows <= kMostRows && saved.positions >= 0 &&
               saved.positions <= saved.rows);
  Span span{saved.first_row, saved.rows};
  if (saved.version == '3') {
    require_sane(rest.size() >= sizeof(int32_t));
    std::memcpy(&span.picture.emplace(), rest.data(), sizeof(int32_t));
    rest.remove_prefix(sizeof(int32_t));
  }
  if (saved.version == '1') {
    span.positions = positions_in_lines(saved.rows, saved.positions);
  } else if (saved.positions > 0) {
    const size_t bytes = saved.rows * sizeof(Position);
    require_sane(saved.positions == saved.rows && bytes <= rest.size());
    span.positions.resize(saved.rows);
    std::memcpy(span.positions.data(), rest.data(), bytes);
    rest.remove_prefix(bytes);
    for (const Position& position : span.positions)
      require_sane(std::ranges::min(position) >= -1 && std::ranges::max(position) < kMostRows);
  }
  return {nullptr, std::move(span), std::string(rest)};
}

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
  const Span& span = chunk->media.span;
  const Saved saved{.version = span.picture ? '3' : '2',
                    .type = chunk->type,
                    .first_row = span.first_row,
                    .rows = span.rows,
                    .positions = std::ssize(span.positions)};
  const std::vector<int32_t> picture(span.picture ? 1 : 0, span.picture.value_or(0));
  const std::array<std::string_view, 5> parts{
      std::string_view(reinterpret_cast<const char*>(&saved), sizeof saved), bytes_of(chunk->text),
      bytes_of(picture), bytes_of(span.positions), chunk->media.id};
  size_t length = 0;
  for (const std::string_view part : parts) length += part.size();
  if (expected_out_len != nullptr) *expected_out_len = length;
  if (out_buf == nullptr) return 0;
  return or_else(1, [&] {
    require(out_len >= length, "the buffer is too short for the chunk");
    for (const std::string_view part : parts) out_buf = std::ranges::copy(part, out_buf).out;
    return 0;
  });
}

mtmd_input_chunk* mtmd_input_chunk_load(const char* buf, size_t len) {
  return or_else(nullptr, [&] {
    Saved saved{.magic = {}};
    if (len >= sizeof saved) std::memcpy(&saved, buf, sizeof saved);
    const bool is_media =
        saved.type == MTMD_INPUT_CHUNK_TYPE_IMAGE || saved.type == MTMD_INPUT_CHUNK_TYPE_AUDIO;
    require_sane(saved.magic == Saved().magic && saved.version >= '1' && saved.version <= '3');
    require_sane(is_media ||
                 (saved.type == MTMD_INPUT_CHUNK_TYPE_TEXT && len % sizeof(llama_token) == 0));
    const std::string_view rest(buf + sizeof saved, len - sizeof saved);
    mtmd_input_chunk chunk{static_cast<mtmd_input_chunk_type>(saved.type)};
    if (is_media) {
      chunk.media = media_of(saved, rest);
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
  return span.positions.empty() ? span.rows : span.extent(2);
}

size_t mtmd_image_tokens_get_ny(const mtmd_image_tokens* image_tokens) {
  const Span& span = image_tokens->span;
  return span.positions.empty() ? 1 : span.extent(1);
}

llama_pos mtmd_image_tokens_get_n_pos(const mtmd_image_tokens* image_tokens) {
  const Span& span = image_tokens->span;
  return span.positions.empty() ? static_cast<llama_pos>(span.rows)
                                : std::max({span.extent(0), span.extent(1), span.extent(2)});
}

mtmd_decoder_pos mtmd_image_tokens_get_decoder_pos(const mtmd_image_tokens* image_tokens,
                                                   llama_pos pos_0, size_t i) {
  const auto after = [&](int64_t offset) { return static_cast<uint32_t>(pos_0 + offset); };
  const std::vector<Position>& positions = image_tokens->span.positions;
  if (i >= positions.size()) return {after(i), after(i), after(i), after(i)};
  const auto [time, line, column] = positions[i];
  if (const std::optional<int32_t> picture = image_tokens->span.picture) {
    if (line < 0) return {after(time), after(time), after(time), after(time)};
    // The second axis, which is `y`, is the column's.
    return {.t = after(time),
            .x = static_cast<uint32_t>(line),
            .y = static_cast<uint32_t>(column),
            .z = static_cast<uint32_t>(*picture)};
  }
  return {.t = after(time), .x = after(column), .y = after(line), .z = 0};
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
    return new mtmd_input_chunks{
        {{MTMD_INPUT_CHUNK_TYPE_TEXT, {1, 2, 3}},
         {MTMD_INPUT_CHUNK_TYPE_IMAGE, {}, {nullptr, {0, 6, positions_in_lines(6, 3)}, "test"}}}};
  });
}

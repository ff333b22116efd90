// A chunk's description as bytes, which llama-server stores with a slot.
#include <cstring>
#include <span>

#include "base/bytes.h"
#include "mtmd/functions.h"
#include "mtmd/handles.h"

namespace percepta::mtmd {
namespace {

/// This header is followed by the text's tokens, or by the media's positions and then its id.
/// Version 3, which only XD-RoPE needs, has the picture's number before the positions.
struct Saved {
  std::array<char, 7> magic{'p', 'e', 'r', 'c', 'h', 'n', 'k'};
  char version = '2';
  int64_t type = 0;
  int64_t first_row = 0;
  int64_t rows = 0;
  int64_t positions = 0;  ///< How many positions follow.
};

void require_sane(bool is_sane) {
  require(is_sane, "this saved chunk is damaged; evaluate the prompt again");
}

ImageTokens media_of(const Saved& saved, std::string_view rest) {
  constexpr int64_t kMostRows = 1 << 24;
  require_sane(saved.rows > 0 && saved.rows <= kMostRows && saved.positions >= 0 &&
               saved.positions <= saved.rows);
  Span span{saved.first_row, saved.rows};
  if (saved.version == '3') {
    require_sane(rest.size() >= sizeof(int32_t));
    std::memcpy(&span.picture.emplace(), rest.data(), sizeof(int32_t));
    rest.remove_prefix(sizeof(int32_t));
  }
  if (saved.positions > 0) {
    const size_t bytes = saved.rows * sizeof(Position);
    require_sane(saved.positions == saved.rows && bytes <= rest.size());
    span.positions.resize(saved.rows);
    std::memcpy(span.positions.data(), rest.data(), bytes);
    rest.remove_prefix(bytes);
    for (const Position& position : span.positions)
      require_sane(std::ranges::min(position) >= -1 && std::ranges::max(position) < kMostRows);
  }
  return {.span = std::move(span), .id = std::string(rest)};
}

}  // namespace

int32_t own::mtmd_input_chunk_save(const Chunk* chunk, char* out, size_t capacity, size_t* needed) {
  const Span& span = chunk->media.span;
  const Saved saved{.version = span.picture ? '3' : '2',
                    .type = chunk->type,
                    .first_row = span.first_row,
                    .rows = span.rows,
                    .positions = std::ssize(span.positions)};
  const std::vector<int32_t> picture(span.picture ? 1 : 0, span.picture.value_or(0));
  const std::array<std::string_view, 5> parts{as_chars(std::span(&saved, 1)), as_chars(chunk->text),
                                              as_chars(picture), as_chars(span.positions),
                                              chunk->media.id};
  size_t length = 0;
  for (const std::string_view part : parts) length += part.size();
  if (needed != nullptr) *needed = length;
  if (out == nullptr) return 0;
  return or_else(1, [&] {
    require(capacity >= length, "the buffer is too short for the chunk");
    for (const std::string_view part : parts) out = std::ranges::copy(part, out).out;
    return 0;
  });
}

mtmd_input_chunk* own::mtmd_input_chunk_load(const char* bytes, size_t size) {
  Saved saved;
  if (!std::string_view(bytes, size).starts_with({saved.magic.data(), saved.magic.size()}))
    return upstream::call<::mtmd_input_chunk_load>(bytes, size);
  require_sane(size >= sizeof saved);
  std::memcpy(&saved, bytes, sizeof saved);
  const bool is_media =
      saved.type == MTMD_INPUT_CHUNK_TYPE_IMAGE || saved.type == MTMD_INPUT_CHUNK_TYPE_AUDIO;
  require_sane(saved.version == '2' || saved.version == '3');
  require_sane(is_media ||
               (saved.type == MTMD_INPUT_CHUNK_TYPE_TEXT && size % sizeof(llama_token) == 0));
  const std::string_view rest(bytes + sizeof saved, size - sizeof saved);
  Chunk chunk{.type = static_cast<mtmd_input_chunk_type>(saved.type)};
  if (is_media) {
    chunk.media = media_of(saved, rest);
  } else {
    chunk.text.resize(rest.size() / sizeof(llama_token));
    std::ranges::copy(rest, reinterpret_cast<char*>(chunk.text.data()));
  }
  return as_handle<mtmd_input_chunk*>(new Chunk(std::move(chunk)));
}

}  // namespace percepta::mtmd

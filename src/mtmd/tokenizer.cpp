#include "mtmd/tokenizer.h"

#include <span>

namespace percepta::mtmd {
namespace {

/// `positions` are those of all the plan's rows, or none.
Span span_of(const percepta_part& part, std::span<const int32_t> positions,
             std::optional<int32_t> picture) {
  Span span{.first_row = part.first_row, .rows = part.rows, .picture = picture};
  if (positions.empty()) return span;
  positions = positions.subspan(3 * part.first_row, 3 * part.rows);
  const int32_t origin = picture ? 0 : std::max(std::ranges::min(positions), 0);
  for (size_t i = 0; i < positions.size(); i += 3)
    span.positions.push_back(
        {positions[i] - origin, positions[i + 1] - origin, positions[i + 2] - origin});
  return span;
}

/// llama.cpp's causal mask orders rows of one time by their place. Frames that share a time would
/// hide parts of each other, so each is moved to the time after the one before it.
void keep_frames_apart(std::vector<Position>& positions) {
  Position last{-1, 0, 0};
  int32_t time = -1;
  for (Position& position : positions) {
    const bool starts_frame = position[0] != last[0] || position <= last;
    last = position;
    if (starts_frame) time = std::max(time + 1, position[0]);
    position[0] = time;
  }
}

}  // namespace

Tokenizer::Tokenizer(const Context& context, bool adds_special)
    : context_(context), adds_special_(adds_special) {
  require(context.vocabulary != nullptr, "a context without a language model cannot tokenize");
  if (adds_special && llama_vocab_get_add_bos(context.vocabulary))
    tokens().push_back(llama_vocab_bos(context.vocabulary));
}

void Tokenizer::add_text(std::string_view text, bool parses_special) {
  if (text.empty()) return;
  if (parses_special != parses_special_) flush();
  parses_special_ = parses_special;
  text_ += text;
}

void Tokenizer::add(const Bitmap& bitmap) {
  const Media& media = *bitmap.media;
  Plan plan = context_.planner.plan(media);
  if (media.modality == PERCEPTA_PICTURE) plan.set_number(pictures_++);
  const auto input =
      media.is_placeholder
          ? nullptr
          : std::make_shared<const Input>(Input{bitmap.media, plan.info().rows, plan.info().flops});
  const percepta_positions scheme =
      context_.uses_mrope ? plan.info().tower->positions : PERCEPTA_POSITIONS_CONSECUTIVE;
  std::optional<int32_t> picture;
  if (scheme == PERCEPTA_POSITIONS_XDROPE) picture = pictures_ - 1;
  const bool is_grid = scheme == PERCEPTA_POSITIONS_MROPE || picture;
  const std::vector<int32_t> positions = is_grid ? plan.positions() : std::vector<int32_t>();
  const mtmd_input_chunk_type type =
      media.modality == PERCEPTA_SOUND ? MTMD_INPUT_CHUNK_TYPE_AUDIO : MTMD_INPUT_CHUNK_TYPE_IMAGE;
  const auto add_rows = [&](Span span) {
    chunks_.push_back(
        {.type = type, .media = {.input = input, .span = std::move(span), .id = bitmap.id}});
  };
  for (const percepta_part& part : plan.parts()) {
    add_text(part.text, true);
    if (part.rows == 0) continue;
    flush();
    Span span = span_of(part, positions, picture);
    if (media.modality == PERCEPTA_VIDEO && scheme == PERCEPTA_POSITIONS_MROPE)
      keep_frames_apart(span.positions);
    // A long recording is several chunks, between which a program may stop.
    constexpr int64_t kMostRowsOfSound = 750;
    while (type == MTMD_INPUT_CHUNK_TYPE_AUDIO && !is_grid && span.rows > kMostRowsOfSound) {
      add_rows({span.first_row, kMostRowsOfSound});
      span = {span.first_row + kMostRowsOfSound, span.rows - kMostRowsOfSound};
    }
    add_rows(std::move(span));
  }
  if (media.modality == PERCEPTA_PICTURE) add_text(plan.info().tower->llama_cpp_text_after, true);
}

std::vector<Chunk> Tokenizer::finish() && {
  flush();
  if (adds_special_ && llama_vocab_get_add_eos(context_.vocabulary))
    tokens().push_back(llama_vocab_eos(context_.vocabulary));
  return std::move(chunks_);
}

std::vector<llama_token>& Tokenizer::tokens() {
  if (chunks_.empty() || chunks_.back().type != MTMD_INPUT_CHUNK_TYPE_TEXT) chunks_.emplace_back();
  return chunks_.back().text;
}

void Tokenizer::flush() {
  if (text_.empty()) return;
  require(text_.size() < 1U << 30, "the prompt is over a gigabyte");
  std::vector<llama_token> made;
  const auto tokenize = [&] {
    return llama_tokenize(context_.vocabulary, text_.data(), static_cast<int32_t>(text_.size()),
                          made.data(), static_cast<int32_t>(made.size()), false, parses_special_);
  };
  made.resize(-tokenize());  // Given no room, it says how much it needs.
  tokenize();
  if (!made.empty()) tokens().insert(tokens().end(), made.begin(), made.end());
  text_.clear();
}

}  // namespace percepta::mtmd

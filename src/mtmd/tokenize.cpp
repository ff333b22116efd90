// Turns a prompt into chunks, with each family's markers around its rows.
#include <fmt/format.h>

#include <cstdlib>
#include <span>

#include "mtmd/handles.h"

namespace percepta::mtmd {
namespace {

constexpr int32_t kMismatch = 1;
constexpr int32_t kBadMedia = 2;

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

class Tokenizer {
 public:
  Tokenizer(const mtmd_context& context, bool adds_special)
      : context_(context), adds_special_(adds_special) {
    require(context.vocabulary != nullptr, "a context without a language model cannot tokenize");
    if (adds_special && llama_vocab_get_add_bos(context.vocabulary))
      tokens().push_back(llama_vocab_bos(context.vocabulary));
  }

  /// Markers and the text beside them are tokenized as one, as in the authors' processors.
  void add_text(std::string_view text, bool parses_special) {
    if (text.empty()) return;
    if (parses_special != parses_special_) flush();
    parses_special_ = parses_special;
    text_ += text;
  }

  void add(const mtmd_bitmap& bitmap) {
    require(!bitmap.is_video_frame, "video is not supported; give the frames as separate pictures");
    if (bitmap.expand != nullptr) return expand(bitmap);
    const Media& media = *bitmap.media;
    Plan plan = plan_of(media);
    if (!media.is_sound) plan.set_number(pictures_++);
    const auto input = std::make_shared<const Input>(Input{bitmap.media, plan});
    const percepta_positions scheme =
        context_.uses_mrope ? plan.info().tower->positions : PERCEPTA_POSITIONS_CONSECUTIVE;
    std::optional<int32_t> picture;
    if (scheme == PERCEPTA_POSITIONS_XDROPE) picture = pictures_ - 1;
    const bool is_grid = scheme == PERCEPTA_POSITIONS_MROPE || picture;
    const std::vector<int32_t> positions = is_grid ? plan.positions() : std::vector<int32_t>();
    for (const percepta_part& part : plan.parts()) {
      add_text(part.text, true);
      if (part.rows == 0) continue;
      flush();
      const Span span = span_of(part, positions, picture);
      chunks_.push_back({media.is_sound ? MTMD_INPUT_CHUNK_TYPE_AUDIO : MTMD_INPUT_CHUNK_TYPE_IMAGE,
                         {},
                         {media.data.empty() ? nullptr : input, span, bitmap.id}});
    }
  }

  std::vector<mtmd_input_chunk> finish() && {
    flush();
    if (adds_special_ && llama_vocab_get_add_eos(context_.vocabulary))
      tokens().push_back(llama_vocab_eos(context_.vocabulary));
    return std::move(chunks_);
  }

 private:
  Plan plan_of(const Media& media) const {
    const unsigned char* data = media.data.empty() ? nullptr : media.data.data();
    if (media.is_sound)
      return context_.encoder.plan_samples(reinterpret_cast<const float*>(data), media.width,
                                           sample_rate_of(context_.encoder));
    return context_.encoder.plan_pixels(data, static_cast<int>(media.width),
                                        static_cast<int>(media.height));
  }

  void expand(const mtmd_bitmap& lazy) {
    constexpr int kEnd = -1;
    for (size_t index = 0;; ++index) {
      mtmd_bitmap* raw_bitmap = nullptr;
      char* raw_text = nullptr;
      const int status = lazy.expand(index, lazy.user, &raw_bitmap, &raw_text);
      const std::unique_ptr<mtmd_bitmap> bitmap(raw_bitmap);
      const std::unique_ptr<char, void (*)(void*)> text(raw_text, std::free);
      if (status == kEnd) return;
      require(status == 0, "a lazy bitmap's callback failed");
      if (text) add_text(text.get(), true);
      if (!bitmap) continue;
      require(bitmap->expand == nullptr, "a lazy bitmap cannot yield another");
      if (bitmap->id.empty()) bitmap->id = fmt::format("{}#{}", lazy.id, index);
      add(*bitmap);
    }
  }

  std::vector<llama_token>& tokens() {
    if (chunks_.empty() || chunks_.back().type != MTMD_INPUT_CHUNK_TYPE_TEXT)
      chunks_.emplace_back();
    return chunks_.back().text;
  }

  void flush() {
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

  const mtmd_context& context_;
  bool adds_special_;
  std::vector<mtmd_input_chunk> chunks_;
  std::string text_;  ///< Not yet tokenized.
  bool parses_special_ = true;
  int pictures_ = 0;
};

std::vector<std::string_view> split(std::string_view text, std::string_view marker) {
  std::vector<std::string_view> parts;
  for (size_t at = text.find(marker); at != std::string_view::npos; at = text.find(marker)) {
    parts.push_back(text.substr(0, at));
    text.remove_prefix(at + marker.size());
  }
  parts.push_back(text);
  return parts;
}

}  // namespace
}  // namespace percepta::mtmd

using namespace percepta::mtmd;  // NOLINT(google-build-using-namespace)

int32_t mtmd_tokenize(const mtmd_context* ctx, mtmd_input_chunks* output,
                      const mtmd_input_text* text, const mtmd_bitmap* const* bitmaps,
                      size_t n_bitmaps) {
  return or_else(kBadMedia, [&] {
    const std::vector<std::string_view> parts = split({text->text, text->text_len}, ctx->marker);
    if (parts.size() != n_bitmaps + 1) {
      report(GGML_LOG_LEVEL_ERROR,
             fmt::format("the prompt has {} markers, but {} bitmaps were given", parts.size() - 1,
                         n_bitmaps));
      return kMismatch;
    }
    Tokenizer tokenizer(*ctx, text->add_special);
    for (size_t i = 0; i < parts.size(); ++i) {
      tokenizer.add_text(parts[i], text->parse_special);
      if (i < n_bitmaps) tokenizer.add(*bitmaps[i]);
    }
    output->all = std::move(tokenizer).finish();
    return 0;
  });
}

int32_t mtmd_tokenize_from_parts(const mtmd_context* ctx, mtmd_input_chunks* output,
                                 const mtmd_input_part* const* parts, size_t n_parts,
                                 bool add_special) {
  return or_else(kBadMedia, [&] {
    Tokenizer tokenizer(*ctx, add_special);
    for (const mtmd_input_part* part : std::span(parts, n_parts)) {
      if ((part->text == nullptr) == (part->bitmap == nullptr)) {
        report(GGML_LOG_LEVEL_ERROR, "a part must have either text or a bitmap");
        return kMismatch;
      }
      if (part->bitmap != nullptr) {
        tokenizer.add(*part->bitmap);
      } else {
        tokenizer.add_text({part->text->text, part->text->text_len}, part->text->parse_special);
      }
    }
    output->all = std::move(tokenizer).finish();
    return 0;
  });
}

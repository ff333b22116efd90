// Gives a prompt to the library that can take all of it.
#include <fmt/format.h>

#include <cstdlib>
#include <list>
#include <span>

#include "mtmd/functions.h"
#include "mtmd/handover.h"
#include "mtmd/tokenizer.h"

namespace percepta::mtmd {
namespace {

constexpr int32_t kMismatch = 1;
constexpr int32_t kBadMedia = 2;

/// Text and bitmaps in their order, with lazy bitmaps expanded where Percepta may serve them.
class Prompt {
 public:
  explicit Prompt(const mtmd_context* context) : context_(context) {}

  void add_text(std::string text, bool parses_special) {
    const std::string& kept = strings_.emplace_back(std::move(text));
    parts_.push_back({.text = &texts_.emplace_back(
                          mtmd_input_text{kept.data(), kept.size(), false, parses_special})});
  }

  void add(const mtmd_bitmap* bitmap) {
    const Bitmap* const ours = as_own(bitmap);
    if (as_own(context_) && ours && ours->expand && !ours->needs_upstream) return expand(*ours);
    parts_.push_back({.bitmap = bitmap});
  }

  int32_t tokenize(mtmd_input_chunks* output, bool adds_special) const;

 private:
  void expand(const Bitmap& lazy);
  /// What of it Percepta does not support, if anything.
  std::string_view lack(const Context& context) const;

  const mtmd_context* context_;
  std::vector<mtmd_input_part> parts_;
  std::list<std::string> strings_;
  std::list<mtmd_input_text> texts_;
  std::vector<::mtmd::bitmap_ptr> yielded_;
};

/// Empties one of our lists, for upstream to fill.
mtmd_input_chunks* output_for_upstream(mtmd_input_chunks* output) {
  Chunks* const ours = as_own(output);
  if (ours == nullptr) return output;
  ours->all.clear();
  ours->twin.reset(upstream::call<::mtmd_input_chunks_init>());
  return ours->twin.get();
}

/// A file that gave no rows would leave the model to invent what it shows. A clip's chunks have ids
/// that start with its own.
bool has_rows_for_each(std::span<const mtmd_input_part> parts, const mtmd_input_chunks* chunks) {
  return std::ranges::all_of(parts, [&](const mtmd_input_part& part) {
    const Bitmap* const ours = as_own(part.bitmap);
    if (part.bitmap == nullptr || (ours != nullptr && ours->expand != nullptr)) return true;
    for (size_t i = 0; i < ::mtmd_input_chunks_size(chunks); ++i) {
      const char* const id = ::mtmd_input_chunk_get_id(::mtmd_input_chunks_get(chunks, i));
      if (id != nullptr && std::string_view(id).starts_with(::mtmd_bitmap_get_id(part.bitmap)))
        return true;
    }
    return false;
  });
}

void Prompt::expand(const Bitmap& lazy) {
  constexpr int kEnd = -1;
  for (size_t index = 0;; ++index) {
    mtmd_bitmap* bitmap = nullptr;
    char* raw_text = nullptr;
    const int status = lazy.expand(index, lazy.user, &bitmap, &raw_text);
    yielded_.emplace_back(bitmap);
    const std::unique_ptr<char, void (*)(void*)> text(raw_text, std::free);
    if (status == kEnd) return;
    require(status == 0, "a lazy bitmap's callback failed");
    if (text) add_text(text.get(), true);
    if (bitmap == nullptr) continue;
    const Bitmap* const ours = as_own(bitmap);
    require(ours == nullptr || ours->expand == nullptr, "a lazy bitmap cannot yield another");
    if (*::mtmd_bitmap_get_id(bitmap) == '\0')
      ::mtmd_bitmap_set_id(bitmap, fmt::format("{}#{}", lazy.id, index).c_str());
    parts_.push_back({.bitmap = bitmap});
  }
}

std::string_view Prompt::lack(const Context& context) const {
  for (const mtmd_input_part& part : parts_) {
    if (part.bitmap == nullptr) continue;
    const Bitmap* const ours = as_own(part.bitmap);
    if (ours == nullptr) return "bitmaps that it did not make";
    if (ours->needs_upstream) return "a video's single frames, or a recording's transcript";
    if (ours->media->modality == PERCEPTA_VIDEO && !context.encoder().tower(PERCEPTA_VIDEO))
      return "video for this model";
  }
  return "";
}

int32_t Prompt::tokenize(mtmd_input_chunks* output, bool adds_special) const {
  const mtmd_context* theirs = context_;
  if (const Context* const context = as_own(context_)) {
    Chunks* const chunks = as_own(output);
    const std::string_view need = chunks ? lack(*context) : Companion::kItsChunks;
    if (need.empty()) {
      Tokenizer tokenizer(*context, adds_special);
      for (const auto& [text, bitmap] : parts_) {
        if (text != nullptr) tokenizer.add_text({text->text, text->text_len}, text->parse_special);
        if (bitmap != nullptr) tokenizer.add(*as_own(bitmap));
      }
      chunks->all = std::move(tokenizer).finish();
      chunks->twin = nullptr;
      return 0;
    }
    theirs = context->companion.get(need);
  }
  Twins twins(theirs);
  std::vector<mtmd_input_part> parts = parts_;
  std::vector<const mtmd_input_part*> pointers;
  for (mtmd_input_part& part : parts) {
    part.bitmap = twins.of(part.bitmap);
    pointers.push_back(&part);
  }
  mtmd_input_chunks* const chunks = output_for_upstream(output);
  const int32_t status = upstream::call<::mtmd_tokenize_from_parts>(theirs, chunks, pointers.data(),
                                                                    pointers.size(), adds_special);
  require(status != 0 || has_rows_for_each(parts_, chunks),
          "llama.cpp's own libmtmd found no frame in the file; save it as MP4, PNG or JPEG");
  return status;
}

int32_t tokenize_upstream(const mtmd_context* context, mtmd_input_chunks* output,
                          const mtmd_input_text* text,
                          std::span<const mtmd_bitmap* const> bitmaps) {
  Twins twins(context);
  std::vector<const mtmd_bitmap*> converted;
  for (const mtmd_bitmap* bitmap : bitmaps) converted.push_back(twins.of(bitmap));
  return upstream::call<::mtmd_tokenize>(context, output_for_upstream(output), text,
                                         converted.data(), converted.size());
}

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

int32_t own::mtmd_tokenize(const mtmd_context* context, mtmd_input_chunks* output,
                           const mtmd_input_text* text, const mtmd_bitmap* const* bitmaps,
                           size_t count) {
  return or_else(kBadMedia, [&] {
    const Context* const ours = as_own(context);
    if (ours == nullptr) return tokenize_upstream(context, output, text, {bitmaps, count});
    const std::vector<std::string_view> texts = split({text->text, text->text_len}, ours->marker);
    if (texts.size() != count + 1) {
      report(GGML_LOG_LEVEL_ERROR,
             fmt::format("the prompt has {} markers, but {} bitmaps were given", texts.size() - 1,
                         count));
      return kMismatch;
    }
    Prompt prompt(context);
    for (size_t i = 0; i < texts.size(); ++i) {
      if (!texts[i].empty()) prompt.add_text(std::string(texts[i]), text->parse_special);
      if (i < count) prompt.add(bitmaps[i]);
    }
    return prompt.tokenize(output, text->add_special);
  });
}

int32_t own::mtmd_tokenize_from_parts(const mtmd_context* context, mtmd_input_chunks* output,
                                      const mtmd_input_part* const* parts, size_t count,
                                      bool adds_special) {
  return or_else(kBadMedia, [&] {
    Prompt prompt(context);
    for (const mtmd_input_part* part : std::span(parts, count)) {
      if ((part->text == nullptr) == (part->bitmap == nullptr)) {
        report(GGML_LOG_LEVEL_ERROR, "a part must have either text or a bitmap");
        return kMismatch;
      }
      if (part->bitmap != nullptr) {
        prompt.add(part->bitmap);
      } else {
        prompt.add_text({part->text->text, part->text->text_len}, part->text->parse_special);
      }
    }
    return prompt.tokenize(output, adds_special);
  });
}

}  // namespace percepta::mtmd

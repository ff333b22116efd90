#include "server/item.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "server/base64.h"
#include "server/json_body.h"

namespace percepta::server {
namespace {

constexpr size_t kNowhere = std::string_view::npos;
constexpr size_t kLongestMediaType = 256;
constexpr std::string_view kHowToSend = "send the image as data:image/jpeg;base64,...";

bool is_upper(char c) { return c >= 'A' && c <= 'Z'; }
bool is_lower(char c) { return c >= 'a' && c <= 'z'; }
bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_base64_digit(char c) {
  return is_upper(c) || is_lower(c) || is_digit(c) || c == '+' || c == '/' || c == '-' || c == '_';
}
bool has_blank(std::string_view text) { return text.find_first_of(" \t\r\n") != kNowhere; }

std::string start_in_lower_case(std::string_view text) {
  return lower_case(std::string(text.substr(0, kLongestMediaType)));
}

std::string_view longest_base64_run(std::string_view text) {
  std::string_view longest = text.substr(0, 0);
  for (const auto* end = text.begin(); end != text.end();) {
    const auto* const begin = std::find_if(end, text.end(), is_base64_digit);
    end = std::find_if_not(begin, text.end(), is_base64_digit);
    if (end - begin > std::ssize(longest)) longest = {begin, end};
  }
  return longest;
}

/// Returns the text's bytes if it is a picture, or the start of one, in bare base64.
std::optional<std::string> picture_in_base64(std::string_view text) {
  constexpr size_t kShortest = 32;  // No picture is shorter, and few words are longer.
  if (text.size() < kShortest || !std::ranges::all_of(text.substr(0, kShortest), is_base64_digit))
    return std::nullopt;
  std::optional<std::string> bytes = from_base64(text);
  return bytes && is_picture(*bytes) ? std::move(bytes) : std::nullopt;
}

/// LlamaIndex puts a node's metadata before its content. `run` is the text's longest run of base64.
bool holds_picture(std::string_view text, std::string_view run) {
  constexpr size_t kHeaderDigits = 4096;
  constexpr std::string_view kMark = ";base64,";
  const bool follows_mark = std::string_view(text.begin(), run.begin()).ends_with(kMark);
  return (follows_mark && run.size() >= 32) ||
         picture_in_base64(run.substr(0, std::min(run.size() / 4 * 4, kHeaderDigits)));
}

/// Such a text is the middle of a picture that a splitter has cut up, or a file of another kind.
bool is_encoded_data(std::string_view text, std::string_view run) {
  constexpr size_t kShortest = 256;
  return run.size() >= kShortest && 2 * run.size() > text.size() &&
         std::ranges::any_of(run, is_upper) && std::ranges::any_of(run, is_lower) &&
         std::ranges::any_of(run, is_digit);
}

bool is_link(std::string_view text) {
  const std::string start = start_in_lower_case(text);
  const size_t scheme = start.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789:");
  return (scheme != kNowhere && scheme > 1 && start.compare(scheme - 1, 3, "://") == 0 &&
          !has_blank(text)) ||
         start.starts_with("data:image/");
}

/// A sentence may end in a file's name, so a path with blanks must also start as paths do.
bool is_path_of_picture(std::string_view text) {
  constexpr std::array kExtensions{".avif", ".bmp", ".gif", ".heic", ".heif", ".jpeg",
                                   ".jpg",  ".jxl", ".png", ".tif",  ".tiff", ".webp"};
  const std::string extension =
      start_in_lower_case(text.substr(std::min(text.rfind('.'), text.size())));
  const std::string_view first_word = text.substr(0, text.find_first_of(" \t\r\n"));
  return std::ranges::count(kExtensions, extension) > 0 &&
         (first_word == text || first_word.find_first_of("/\\") != kNowhere);
}

}  // namespace

bool is_data_url(std::string_view text) {
  const std::string start = start_in_lower_case(trimmed(text));
  const size_t comma = start.find(',');
  return start.starts_with("data:") && comma != kNowhere &&
         start.substr(0, comma).ends_with(";base64");
}

Item item_in(std::string_view text, const std::string& name, Stated stated,
             std::string_view cure_for_text) {
  if (stated == Stated::kLiteralText) return {name, false, std::string(text)};
  const auto refuse_as = [&](std::string_view what, std::string_view cure) {
    refuse(name, stated == Stated::kPicture
                     ? fmt::format("{}; {}", what, cure)
                     : fmt::format("{}; {}, or if it is text, {}", what, cure, cure_for_text));
  };
  const std::string_view core = trimmed(text);
  if (stated != Stated::kText) {
    if (is_data_url(core)) {
      std::optional<std::string> bytes = from_base64(core.substr(core.find(',') + 1));
      if (!bytes) refuse(name, "its data is not base64; send the data URL whole, and by itself");
      return {name, true, std::move(bytes).value()};
    }
    if (std::optional<std::string> bytes = picture_in_base64(core))
      return {name, true, *std::move(bytes)};
    if (is_link(core) || is_path_of_picture(core))
      refuse_as("this server opens no link or path", kHowToSend);
  }
  if (stated == Stated::kPicture)
    refuse_as("this is not an image in base64, and this server opens no link or path", kHowToSend);
  const std::string_view run = longest_base64_run(core);
  if (holds_picture(core, run)) {
    refuse_as("this text contains an image",
              "send the image by itself (in LlamaIndex, list all of a node's metadata in "
              "excluded_embed_metadata_keys)");
  }
  if (is_encoded_data(core, run))
    refuse_as("this is base64, but not of a complete image", "send the image in one piece");
  return {name, false, std::string(text)};
}

}  // namespace percepta::server

#include "tokenizers/json_cursor.h"

#include <charconv>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "formats/settings.h"

namespace percepta::tokenizers {

JsonCursor::JsonCursor(std::string_view text, std::string file)
    : text_(text), file_(std::move(file)) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (text.starts_with(kByteOrderMark)) at_ = kByteOrderMark.size();
}

char JsonCursor::peek() {
  for (size_t at = at_; at < text_.size(); ++at) {
    const char next = text_[at];
    if (next == ' ' || next == '\n' || next == '\r' || next == '\t') continue;
    at_ = at;
    return next;
  }
  at_ = text_.size();
  return '\0';
}

void JsonCursor::expect(char wanted) {
  if (peek() != wanted) refuse({&wanted, 1});
  ++at_;
}

void JsonCursor::expect_end() {
  if (peek() != '\0' || at_ < text_.size()) refuse("the end");
}

bool JsonCursor::skip_string() {
  expect('"');
  bool has_escapes = false;
  for (size_t at = at_; at < text_.size(); ++at) {
    if (text_[at] == '"') {
      at_ = at + 1;
      return has_escapes;
    }
    if (text_[at] == '\\') {
      has_escapes = true;
      ++at;
    }
  }
  refuse("a whole string");
}

std::string_view JsonCursor::read_string() {
  peek();
  const size_t start = at_;
  const bool has_escapes = skip_string();
  const std::string_view quoted = text_.substr(start, at_ - start);
  if (!has_escapes) return quoted.substr(1, quoted.size() - 2);
  unescaped_ = formats::parse_json(quoted, file_).get<std::string>();
  return unescaped_;
}

int32_t JsonCursor::read_id() {
  peek();
  int32_t id = 0;
  const auto [end, error] = std::from_chars(text_.data() + at_, text_.data() + text_.size(), id);
  if (error != std::errc() || id < 0) refuse("a token's number");
  at_ = end - text_.data();
  return id;
}

nlohmann::json JsonCursor::read_value() {
  const size_t start = at_;
  int64_t depth = 0;
  for (char next = peek(); next != '\0'; next = peek()) {
    const bool closes = next == '}' || next == ']';
    if (depth == 0 && (closes || next == ',')) break;
    if (next == '{' || next == '[') ++depth;
    if (closes) --depth;
    if (next == '"') {
      skip_string();
    } else {
      ++at_;
    }
  }
  return formats::parse_json(text_.substr(start, at_ - start), file_);
}

void JsonCursor::refuse(std::string_view wanted) const {
  fail(Fault::kModel,
       "{}: this is not a tokenizer's JSON, since byte {} should begin {}; download it again",
       file_, at_, wanted);
}

}  // namespace percepta::tokenizers

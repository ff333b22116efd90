#include "tokenizers/bpe_file.h"

#include <nlohmann/json.hpp>
#include <sstream>

#include "base/error.h"
#include "tokenizers/json_cursor.h"

namespace percepta::tokenizers {
namespace {

using nlohmann::json;

uint32_t append(BpeFile& to, std::string_view text) {
  to.bytes += text;
  return static_cast<uint32_t>(to.bytes.size() - text.size());
}

/// Records the merge whose halves were appended last, at `start` and at `middle`.
void finish_merge(BpeFile& to, uint32_t start, uint32_t middle) {
  to.merges.push_back({start, middle - start, static_cast<uint32_t>(to.bytes.size()) - start});
}

/// A merge may be one string, with a space between its halves.
void add_merge(BpeFile& to, std::string_view both) {
  const size_t space = both.find(' ');
  const uint32_t start = append(to, both.substr(0, space));
  finish_merge(to, start, append(to, both.substr(space + 1)));
}

void read_merge(JsonCursor& cursor, BpeFile& to) {
  if (cursor.peek() != '[') return add_merge(to, cursor.read_string());
  cursor.expect('[');
  const uint32_t start = append(to, cursor.read_string());
  cursor.expect(',');
  finish_merge(to, start, append(to, cursor.read_string()));
  cursor.expect(']');
}

void read_tokens(JsonCursor& cursor, BpeFile& to) {
  cursor.read_members([&](std::string_view token) {
    to.tokens.push_back({append(to, token), static_cast<uint32_t>(token.size()), cursor.read_id()});
  });
}

void read_model(JsonCursor& cursor, BpeFile& to) {
  cursor.read_members([&](std::string_view key) {
    if (key == "vocab" && cursor.peek() == '{') {
      read_tokens(cursor, to);
    } else if (key == "merges" && cursor.peek() == '[') {
      cursor.read_elements([&] { read_merge(cursor, to); });
    } else {
      cursor.read_value();
    }
  });
}

void read_added_token(JsonCursor& cursor, BpeFile& to) {
  BpeFile::AddedToken& token = to.added_tokens.emplace_back();
  cursor.read_members([&](std::string_view key) {
    if (key == "content") {
      token.content = cursor.read_string();
    } else if (key == "id") {
      token.id = cursor.read_id();
    } else if (key == "normalized") {
      token.is_normalized = cursor.read_value() == json(true);
    } else {
      cursor.read_value();
    }
  });
}

void read_tokenizer(JsonCursor& cursor, BpeFile& to) {
  cursor.read_members([&](std::string_view key) {
    if (key == "model") {
      read_model(cursor, to);
    } else if (key == "added_tokens" && cursor.peek() == '[') {
      cursor.read_elements([&] { read_added_token(cursor, to); });
    } else {
      cursor.read_value();
    }
  });
}

BpeFile read_json(std::string_view text, const std::string& file,
                  void (*read)(JsonCursor&, BpeFile&)) {
  BpeFile found;
  JsonCursor cursor(text, file);
  read(cursor, found);
  cursor.expect_end();
  if (found.tokens.empty())
    fail(Fault::kModel, "{}: this is no vocabulary for BPE; download it again", file);
  return found;
}

void require_small(size_t bytes, const std::string& file) {
  if (bytes > INT32_MAX)
    fail(Fault::kModel, "{}: no vocabulary is this large; download it again", file);
}

}  // namespace

BpeFile BpeFile::from_json(std::string_view text, const std::string& file) {
  require_small(text.size(), file);
  return read_json(text, file, read_tokenizer);
}

BpeFile BpeFile::from_lists(std::string_view vocabulary, std::string_view merges,
                            const std::string& file) {
  require_small(vocabulary.size() + merges.size(), file);
  BpeFile found = read_json(vocabulary, file, read_tokens);
  std::istringstream lines{std::string(merges)};
  for (std::string line; std::getline(lines, line);) {
    if (line.ends_with('\r')) line.pop_back();
    const bool is_heading = found.merges.empty() && line.find("#version") != std::string::npos;
    if (!line.empty() && !is_heading) add_merge(found, line);
  }
  return found;
}

}  // namespace percepta::tokenizers

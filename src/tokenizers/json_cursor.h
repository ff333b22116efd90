// Reads the long lists of a tokenizer's JSON, several times as fast as a general parser.
#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

namespace percepta::tokenizers {

/// Moves through JSON text from its start. Each function fails, naming the file, if something else
/// comes next than what it reads.
class JsonCursor {
 public:
  /// The cursor borrows `text`.
  JsonCursor(std::string_view text, std::string file);

  /// Calls `visit` with each key of an object. It must then read that key's value.
  template <class Visit>
  void read_members(const Visit& visit) {
    read_between('{', '}', [&] {
      const std::string_view key = read_string();
      expect(':');
      visit(key);
    });
  }
  /// Calls `visit` for each element of a list, which it must read.
  template <class Visit>
  void read_elements(const Visit& visit) {
    read_between('[', ']', visit);
  }

  /// The result is valid until the next string is read.
  std::string_view read_string();
  /// Reads a whole number that is not negative.
  int32_t read_id();
  /// Reads any value, with the general parser.
  nlohmann::json read_value();

  /// The next character that is not white space, or zero at the end.
  char peek();
  void expect(char wanted);
  void expect_end();

 private:
  template <class Visit>
  void read_between(char opening, char closing, const Visit& visit) {
    expect(opening);
    for (bool is_first = true; peek() != closing; is_first = false) {
      if (!is_first) expect(',');
      visit();
    }
    ++at_;
  }

  /// Moves past a string, and returns whether it has escapes.
  bool skip_string();
  [[noreturn]] void refuse(std::string_view wanted) const;

  std::string_view text_;
  std::string file_;
  size_t at_ = 0;
  std::string unescaped_;
};

}  // namespace percepta::tokenizers

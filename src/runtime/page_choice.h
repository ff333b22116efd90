#pragma once

#include <optional>
#include <string>
#include <vector>

namespace percepta::runtime {

/// Which of a document's pages are taken, numbered from 1. By default all are.
class PageChoice {
 public:
  /// Reads a list such as "1,3-5,9-". Returns nothing if the text is not one.
  static std::optional<PageChoice> parse(std::string_view text);
  /// Lists that choose the same pages have the same text.
  std::string to_text() const;
  /// The chosen pages among `count`, in rising order and counted from 0, but no more than `most`.
  std::vector<int> among(int count, size_t most) const;

 private:
  std::vector<std::pair<int, int>> ranges_;  ///< First and last. They rise, and do not touch.
};

}  // namespace percepta::runtime

#pragma once

#include "base/file.h"

namespace percepta::store {

/// One line of a text file, without its newline.
struct Line {
  std::string_view text;
  int64_t offset = 0;    ///< Where the text starts in the file.
  int64_t number = 0;    ///< Counted from 1.
  bool is_ended = true;  ///< False for a last line that has no newline.
};

/// Calls `take` with each line that is not blank, until it returns false. It reads the file in
/// blocks, since a list may have millions of lines. Fails if the file is not text in UTF-8.
void read_lines(const File& file, const std::function<bool(const Line&)>& take);

}  // namespace percepta::store

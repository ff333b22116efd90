#include "formats/impostor.h"

#include <algorithm>

#include "base/error.h"

namespace percepta::formats {

void refuse_impostor(const File& file) {
  std::string start(std::min<int64_t>(file.size(), 256), '\0');
  file.read_at(0, std::ssize(start), start.data());
  const auto refuse_if = [&](bool applies, std::string_view what) {
    if (applies) fail(Fault::kModel, "{}: {}", file.path().string(), what);
  };
  refuse_if(start.empty(), "the file is empty; download it again");
  refuse_if(start.starts_with("version https://git-lfs"),
            "this is a Git LFS pointer to the file; run `git lfs pull`");
  const size_t first = start.find_first_not_of(" \t\r\n");
  refuse_if(
      first != std::string::npos && start[first] == '<' && start.find('\0') == std::string::npos,
      "this is a web page; download the raw file that it shows");
}

}  // namespace percepta::formats

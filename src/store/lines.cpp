#include "store/lines.h"

#include "base/error.h"

namespace percepta::store {
namespace {

/// Finds the ends of a block's lines, in order. A line ends in LF, CRLF or CR.
class LineEnds {
 public:
  explicit LineEnds(std::string_view block) : block_(block), feed_(block.find('\n')) {}

  size_t next_from(size_t begin) {
    if (feed_ < begin) feed_ = block_.find('\n', begin);
    const size_t alone = block_.substr(0, feed_).find('\r', begin);
    // A CR at the block's end may have its LF in the next block.
    return alone < std::min(feed_, block_.size()) - 1 ? alone : feed_;
  }

 private:
  std::string_view block_;
  size_t feed_;
};

}  // namespace

void read_lines(const File& file, const std::function<bool(const Line&)>& take) {
  constexpr int64_t kBlockBytes = 1 << 18;
  const int64_t size = file.size();
  std::string block;
  int64_t start = 0;  // This is the offset of the block in the file.
  int64_t number = 0;
  while (start + std::ssize(block) < size) {
    const int64_t kept = std::ssize(block);
    block.resize(std::min(kept + std::max(kept, kBlockBytes), size - start));
    file.read_at(start + kept, std::ssize(block) - kept, block.data() + kept);
    if (start == 0 && std::string_view(block).substr(0, 4).find('\0') != std::string::npos) {
      throw Failure(Fault::kInput, file.path().string(),
                    "this is UTF-16, or not text at all; save it as UTF-8");
    }
    const bool is_last = start + std::ssize(block) == size;
    size_t begin = 0;
    for (LineEnds ends(block); begin < block.size();) {
      const size_t end = ends.next_from(begin);
      if (end == std::string::npos && !is_last) break;
      const Line line{std::string_view(block).substr(begin, end - begin),
                      start + static_cast<int64_t>(begin), ++number, end != std::string::npos};
      if (line.text.find_first_not_of(" \t\r") != std::string::npos && !take(line)) return;
      begin += line.text.size() + 1;
    }
    if (is_last) return;
    block.erase(0, begin);
    start += static_cast<int64_t>(begin);
  }
}

}  // namespace percepta::store

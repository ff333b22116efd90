#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace percepta {

/// Zeroed, page-aligned memory that goes back to the system with its owner. Large buffers ask for
/// huge pages, which spare most page faults and TLB misses.
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(int64_t bytes);

  std::byte* data() const { return memory_.get(); }
  int64_t size() const { return memory_ ? memory_.get_deleter().bytes : 0; }

 private:
  struct Unmap {
    int64_t bytes;
    void operator()(std::byte* memory) const;
  };
  std::unique_ptr<std::byte, Unmap> memory_;
};

}  // namespace percepta

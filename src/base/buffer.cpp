#include "base/buffer.h"

#include <new>

#include "base/error.h"
#include "base/numbers.h"
#include "os/os.h"

namespace percepta {
namespace {

/// AddressSanitizer guards the ends of what `new` gives, but not those of mappings.
#ifdef PERCEPTA_SANITIZED
constexpr bool kIsOnHeap = true;
#else
constexpr bool kIsOnHeap = false;
#endif
constexpr std::align_val_t kHeapAlignment{4096};

}  // namespace

Buffer::Buffer(int64_t bytes) {
  if (bytes == 0) return;
  if constexpr (kIsOnHeap) {
    memory_ = {new (kHeapAlignment) std::byte[bytes](), Unmap{bytes}};
    return;
  }
  bytes = round_up(bytes, os::page_bytes());
  memory_ = {os::map_pages(bytes), Unmap{bytes}};
  if (!memory_) {
    fail(Fault::kMemory, "cannot allocate {} MB; free some memory or lower the token limit",
         ceil_div(bytes, 1 << 20));
  }
}

void Buffer::Unmap::operator()(std::byte* memory) const {
  if constexpr (kIsOnHeap) return ::operator delete[](memory, kHeapAlignment);
  os::unmap_pages(memory, bytes);
}

}  // namespace percepta

#include "base/buffer.h"

#include <sys/mman.h>
#include <unistd.h>

#include <new>

#include "base/error.h"
#include "base/numbers.h"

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
  constexpr int64_t kHugePage = 2 << 20;
  bytes = round_up(bytes, ::sysconf(_SC_PAGESIZE));
  const int64_t slack = bytes >= kHugePage ? kHugePage : 0;
  void* mapping =
      ::mmap(nullptr, bytes + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) {
    fail(Fault::kMemory, "cannot allocate {} MB; free some memory or lower the token limit",
         ceil_div(bytes, 1 << 20));
  }

  auto* start = static_cast<std::byte*>(mapping);
  if (slack > 0) {
    const auto address = reinterpret_cast<intptr_t>(mapping);
    const int64_t head = round_up(address, kHugePage) - address;
    if (head > 0) ::munmap(start, head);
    start += head;
    ::munmap(start + bytes, slack - head);
#ifdef MADV_HUGEPAGE
    ::madvise(start, bytes, MADV_HUGEPAGE);
#endif
  }
  memory_ = {start, Unmap{bytes}};
}

void Buffer::Unmap::operator()(std::byte* memory) const {
  if constexpr (kIsOnHeap) return ::operator delete[](memory, kHeapAlignment);
  ::munmap(memory, bytes);
}

}  // namespace percepta

#include "allocations.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <map>

#include "base/numbers.h"
#include "threads.h"

namespace percepta::cuda_emulation {
namespace {

struct Allocation {
  std::byte* pages;  ///< Between the two guard pages.
  size_t page_bytes;
  size_t bytes;
  cudaMemoryType type;
  int gpu;

  void protect(int access) const {
    if (type == cudaMemoryTypeDevice) ::mprotect(pages, page_bytes, access);
  }
};

std::map<const std::byte*, Allocation> allocations;

size_t page_size() { return static_cast<size_t>(::sysconf(_SC_PAGESIZE)); }

}  // namespace

void* allocate(size_t bytes, cudaMemoryType type, int gpu) {
  const size_t usable = round_up(bytes, page_size());
  void* const mapping =
      ::mmap(nullptr, usable + 2 * page_size(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;
  // Each launch protects every allocation anew, and that is quicker the fewer its pages are.
  ::madvise(mapping, usable + 2 * page_size(), MADV_HUGEPAGE);
  std::byte* const pages = static_cast<std::byte*>(mapping) + page_size();
  if (::mprotect(pages, usable, PROT_READ | PROT_WRITE) != 0) return nullptr;
  std::memset(pages, 0xFF, usable);
  std::byte* const start = pages + usable - round_up(bytes, 256);
  (allocations[start] = {pages, usable, bytes, type, gpu}).protect(PROT_NONE);
  return start;
}

void release(void* pointer) {
  const auto entry = allocations.extract(static_cast<std::byte*>(pointer));
  if (entry.empty()) report_fault("memory is freed that was never allocated");
  ::munmap(entry.mapped().pages - page_size(), entry.mapped().page_bytes + 2 * page_size());
}

cudaPointerAttributes attributes_of(const void* first, size_t bytes) {
  const auto* const begin = static_cast<const std::byte*>(first);
  const auto following = allocations.upper_bound(begin);
  if (following == allocations.begin()) return {};
  const auto& [start, allocation] = *std::prev(following);
  if (begin + bytes > start + allocation.bytes) return {};
  return {allocation.type, allocation.gpu, const_cast<void*>(first)};
}

DeviceAccess::DeviceAccess() {
  for (const auto& [start, allocation] : allocations) allocation.protect(PROT_READ | PROT_WRITE);
}

DeviceAccess::~DeviceAccess() {
  for (const auto& [start, allocation] : allocations) allocation.protect(PROT_NONE);
}

}  // namespace percepta::cuda_emulation

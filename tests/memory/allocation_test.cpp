// Replaces the program's allocator with one that can be made to fail.
#include <gtest/gtest.h>

#include <atomic>
#include <cstdlib>

#include "percepta/percepta.hpp"

namespace {

/// The allocation that finds it at zero fails.
std::atomic<int64_t> countdown = -1;

}  // namespace

void* operator new(size_t bytes) {
  void* memory = operator new(bytes, std::nothrow);
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}
void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  return countdown-- == 0 ? nullptr : std::malloc(bytes);
}
// Inlined, they would seem to GCC to free what `new` gave.
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, size_t /*bytes*/) noexcept {
  std::free(memory);
}

namespace percepta {
namespace {

/// Of planning, loading the weights, preparing and encoding, with one allocation failing.
percepta_status status_when_failing(int64_t allocation, const Encoder& encoder,
                                    const std::vector<uint8_t>& pixels, std::vector<float>& rows) {
  percepta_plan* plan = nullptr;
  countdown = allocation;
  percepta_status status = percepta_plan_pixels(encoder.get(), pixels.data(), 40, 30, 0, &plan);
  if (status == PERCEPTA_OK) status = percepta_encode(plan, rows.data(), rows.size(), nullptr);
  percepta_plan_free(plan);
  return status;
}

TEST(Memory, AnyAllocationMayFailAndLeaveTheEncoderUsable) {
  const auto open = [] { return Encoder(FIXTURES "/pixtral/mmproj.gguf", {.threads = 2}); };
  std::vector<uint8_t> pixels(size_t{40} * 30 * 3);
  for (size_t i = 0; i < pixels.size(); ++i) pixels[i] = i * i;
  const std::vector<float> wanted = open().plan_pixels(pixels.data(), 40, 30).encode().values;
  std::vector<float> rows(wanted.size());
  int failures = 0;
  for (int64_t allocation = 0;; ++allocation) {
    const Encoder encoder = open();
    const percepta_status status = status_when_failing(allocation, encoder, pixels, rows);
    if (countdown.exchange(-1) >= 0) break;  // There are no more.
    // The standard library gets by without some.
    if (status != PERCEPTA_OK) {
      ASSERT_EQ(status, PERCEPTA_ERROR_MEMORY) << allocation << ": " << percepta_last_error();
      ++failures;
      ASSERT_EQ(status_when_failing(-1, encoder, pixels, rows), PERCEPTA_OK) << allocation;
    }
    ASSERT_EQ(rows, wanted) << allocation;
  }
  EXPECT_GT(failures, 100);
}

}  // namespace
}  // namespace percepta

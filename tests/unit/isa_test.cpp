#include "base/isa.h"

#include <gtest/gtest.h>

#include <algorithm>

namespace percepta {
namespace {

#ifdef __x86_64__
TEST(Isa, TheCpuHasWhatTheCompilersRuntimeFinds) {
  const auto has = [](Isa isa) { return std::ranges::count(supported_isas(), isa) == 1; };
  EXPECT_EQ(has(Isa::kAvx2), __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2"));
  EXPECT_EQ(has(Isa::kAvx512), __builtin_cpu_supports("avx512vl") != 0);
  EXPECT_EQ(has(Isa::kAvx512Vnni), __builtin_cpu_supports("avx512vnni") != 0);
  EXPECT_EQ(has(Isa::kAvx512Bf16), __builtin_cpu_supports("avx512bf16") != 0);
}
#endif

}  // namespace
}  // namespace percepta

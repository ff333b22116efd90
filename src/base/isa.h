#pragma once

#include <string_view>
#include <vector>

namespace percepta {

/// The instruction sets that have kernels of their own. Each has what those before it have, on its
/// architecture, except that AVX-512 need not come with VNNI.
enum class Isa {
  kGeneric,
  kNeon,
  kNeonDotprod,
  kNeonI8mm,  ///< With bf16.
  kAvx2,
  kAvx2Vnni,
  kAvx512,
  kAvx512Vnni,
  kAvx512Bf16,
  kAvx512Zen,  ///< The same instructions, used to suit AMD's Zen 4 and later.
  kAmx
};

std::string_view name_of(Isa isa);

/// What this CPU can run, the best last. It asks the system to let this process use AMX.
std::vector<Isa> supported_isas();

/// The best one, or the one that the environment variable PERCEPTA_ISA names. It holds for the
/// whole process.
Isa active_isa();

/// Whether the active instruction set adds products of integers to a sum in one instruction: VNNI,
/// or Arm's SDOT.
bool has_integer_dot();
bool has_bf16_dot();

/// Runs `loops`, which must be always_inline, as the compiler vectorises it for the active
/// instruction set. This serves the layers that build without a SIMD library.
template <class Loops>
void vectorised(const Loops& loops);

#ifdef __x86_64__
namespace detail {
template <class Loops>
[[gnu::target("avx2")]] void with_avx2(const Loops& loops) {
  loops();
}
template <class Loops>
[[gnu::target("avx512f,avx512bw,avx512dq,avx512vl")]] void with_avx512(const Loops& loops) {
  loops();
}
}  // namespace detail

template <class Loops>
void vectorised(const Loops& loops) {
  const Isa isa = active_isa();
  if (isa >= Isa::kAvx512) return detail::with_avx512(loops);
  if (isa >= Isa::kAvx2) return detail::with_avx2(loops);
  loops();
}
#else
template <class Loops>
void vectorised(const Loops& loops) {
  loops();
}
#endif

}  // namespace percepta

#define PERCEPTA_INLINE __attribute__((always_inline))

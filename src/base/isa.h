#pragma once

#include <string_view>
#include <vector>

namespace percepta {

/// The instruction sets that have kernels of their own.
enum class Isa { kGeneric, kNeon, kAvx2, kAvx512, kAvx512Bf16, kAmx };

std::string_view name_of(Isa isa);

/// What this CPU can run, the best last. It asks the system to let this process use AMX.
std::vector<Isa> supported_isas();

/// The best one, or the one that the environment variable PERCEPTA_ISA names. It holds for the
/// whole process, because oneDNN's choice does.
Isa active_isa();

/// Whether the active instruction set comes with 8-bit dot products: VNNI, or Arm's SDOT.
bool has_int8_dot();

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
  if (isa == Isa::kAvx2) return detail::with_avx2(loops);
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

#include "base/isa.h"

#include <array>
#include <string>

#include "base/error.h"
#include "base/text.h"
#include "os/os.h"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace percepta {
namespace {

#if defined(__x86_64__)
/// What CPUID says in one leaf, or zeros if the CPU lacks it. The compilers' own
/// __builtin_cpu_supports needs a part of their runtime that Zig's lacks.
struct Leaf {
  explicit Leaf(unsigned leaf, unsigned part = 0) {
    __get_cpuid_count(leaf, part, &eax, &ebx, &ecx, &edx);
  }
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
};

constexpr bool has_all(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

/// Whether the system saves these kinds of register when it switches threads.
bool system_saves(unsigned registers) {
  if (!has_all(Leaf(1).ecx, bit_OSXSAVE)) return false;
  unsigned saved = 0;
  asm volatile("xgetbv" : "=a"(saved) : "c"(0) : "edx");
  return has_all(saved, registers);
}

std::vector<Isa> x86_isas() {
  constexpr unsigned kYmm = 0x06;
  constexpr unsigned kZmmAndMasks = 0xE0;
  constexpr unsigned kBf16TilesAndInt8 = 1U << 22U | 1U << 24U | 1U << 25U;
  const Leaf features(7);
  const Leaf later_features(7, 1);
  std::vector<Isa> isas;
  if (!system_saves(kYmm) || !has_all(Leaf(1).ecx, bit_FMA) ||
      !has_all(features.ebx, bit_AVX2 | bit_BMI2))
    return isas;
  isas.push_back(Isa::kAvx2);
  if (has_all(later_features.eax, bit_AVXVNNI)) isas.push_back(Isa::kAvx2Vnni);
  if (!system_saves(kZmmAndMasks) ||
      !has_all(features.ebx, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL))
    return isas;
  isas.push_back(Isa::kAvx512);
  if (!has_all(features.ecx, bit_AVX512VNNI)) return isas;
  isas.push_back(Isa::kAvx512Vnni);
  if (!has_all(later_features.eax, bit_AVX512BF16)) return isas;
  isas.push_back(Isa::kAvx512Bf16);
  // Intel's cores run Zen's kernels too, but more slowly.
  isas.insert(isas.end() - (Leaf(0).ebx == signature_AMD_ebx ? 0 : 1), Isa::kAvx512Zen);
  if (has_all(features.edx, kBf16TilesAndInt8) && os::request_amx()) isas.push_back(Isa::kAmx);
  return isas;
}
#endif

Isa choose_isa() {
  const std::vector<Isa> supported = supported_isas();
  const std::string wanted = environment_text("PERCEPTA_ISA");
  if (wanted.empty()) return supported.back();
  std::string names;
  for (const Isa isa : supported) {
    if (name_of(isa) == wanted) return isa;
    names += fmt::format("{}{}", names.empty() ? "" : ", ", name_of(isa));
  }
  fail(Fault::kArgument, "PERCEPTA_ISA is '{}', but this CPU has only: {}", wanted, names);
}

}  // namespace

std::string_view name_of(Isa isa) {
  constexpr std::array kNames = {"generic",     "neon",       "neon-dotprod", "neon-i8mm",
                                 "avx2",        "avx2-vnni",  "avx512",       "avx512-vnni",
                                 "avx512-bf16", "avx512-zen", "amx"};
  return kNames[static_cast<int>(isa)];
}

std::vector<Isa> supported_isas() {
  std::vector<Isa> isas = {Isa::kGeneric};
#if defined(__x86_64__)
  for (const Isa isa : x86_isas()) isas.push_back(isa);
#elif defined(__aarch64__)
  isas.push_back(Isa::kNeon);
  const os::ArmFeatures features = os::arm_features();
  if (!features.has_dot_product) return isas;
  isas.push_back(Isa::kNeonDotprod);
  if (features.has_matrices) isas.push_back(Isa::kNeonI8mm);
#endif
  return isas;
}

bool has_integer_dot() {
  using enum Isa;
  const Isa isa = active_isa();
  return isa == kNeonDotprod || isa == kNeonI8mm || isa == kAvx2Vnni || isa >= kAvx512Vnni;
}

bool has_bf16_dot() { return active_isa() == Isa::kNeonI8mm || active_isa() >= Isa::kAvx512Bf16; }

Isa active_isa() {
  static const Isa isa = choose_isa();
  return isa;
}

}  // namespace percepta

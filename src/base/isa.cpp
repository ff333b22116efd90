#include "base/isa.h"

#include <array>
#include <cstdlib>
#include <string>

#include "base/error.h"
#include "os/os.h"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace percepta {
namespace {

#if defined(__x86_64__)
bool has_avx_vnni() {
  std::array<unsigned, 4> registers{};
  __get_cpuid_count(7, 1, registers.data(), &registers[1], &registers[2], &registers[3]);
  return (registers[0] & bit_AVXVNNI) != 0;
}

bool may_use_amx() {
  constexpr unsigned kBf16TilesAndInt8 = 1U << 22U | 1U << 24U | 1U << 25U;
  std::array<unsigned, 4> registers{};
  __get_cpuid_count(7, 0, registers.data(), &registers[1], &registers[2], &registers[3]);
  return (registers[3] & kBf16TilesAndInt8) == kBf16TilesAndInt8 && os::request_amx();
}
#endif

Isa choose_isa() {
  const std::vector<Isa> supported = supported_isas();
  const char* wanted = std::getenv("PERCEPTA_ISA");
  if (wanted == nullptr || *wanted == '\0') return supported.back();
  std::string names;
  for (const Isa isa : supported) {
    if (name_of(isa) == wanted) return isa;
    names += fmt::format("{}{}", names.empty() ? "" : ", ", name_of(isa));
  }
  fail(Fault::kArgument, "PERCEPTA_ISA is '{}', but this CPU has only: {}", wanted, names);
}

}  // namespace

std::string_view name_of(Isa isa) {
  constexpr std::array kNames = {"generic",   "neon",   "neon-dotprod", "neon-i8mm",   "avx2",
                                 "avx2-vnni", "avx512", "avx512-vnni",  "avx512-bf16", "amx"};
  return kNames[static_cast<int>(isa)];
}

std::vector<Isa> supported_isas() {
  std::vector<Isa> isas = {Isa::kGeneric};
#if defined(__x86_64__)
  if (!(__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
        __builtin_cpu_supports("bmi2"))) {
    return isas;
  }
  isas.push_back(Isa::kAvx2);
  if (has_avx_vnni()) isas.push_back(Isa::kAvx2Vnni);
  if (!(__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"))) {
    return isas;
  }
  isas.push_back(Isa::kAvx512);
  if (!__builtin_cpu_supports("avx512vnni")) return isas;
  isas.push_back(Isa::kAvx512Vnni);
  if (!__builtin_cpu_supports("avx512bf16")) return isas;
  isas.push_back(Isa::kAvx512Bf16);
  if (may_use_amx()) isas.push_back(Isa::kAmx);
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

#include "base/isa.h"

#include <array>
#include <cstdlib>
#include <string>

#include "base/error.h"

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__linux__)
#include <sys/auxv.h>
#endif

namespace percepta {
namespace {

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
  constexpr std::array kNames = {"generic", "neon", "avx2", "avx512", "avx512-bf16"};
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
  if (!(__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"))) {
    return isas;
  }
  isas.push_back(Isa::kAvx512);
  if (__builtin_cpu_supports("avx512bf16") && __builtin_cpu_supports("avx512vnni"))
    isas.push_back(Isa::kAvx512Bf16);
#elif defined(__aarch64__)
  isas.push_back(Isa::kNeon);
#endif
  return isas;
}

bool has_int8_dot() {
#if defined(__x86_64__)
  if (active_isa() >= Isa::kAvx512) return __builtin_cpu_supports("avx512vnni");
  std::array<unsigned, 4> registers{};
  __get_cpuid_count(7, 1, registers.data(), &registers[1], &registers[2], &registers[3]);
  return active_isa() == Isa::kAvx2 && (registers[0] & bit_AVXVNNI) != 0;
#elif defined(__aarch64__) && defined(__linux__)
  return active_isa() == Isa::kNeon && (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#elif defined(__aarch64__) && defined(__APPLE__)
  return active_isa() == Isa::kNeon;
#else
  return false;
#endif
}

Isa active_isa() {
  static const Isa isa = choose_isa();
  return isa;
}

}  // namespace percepta

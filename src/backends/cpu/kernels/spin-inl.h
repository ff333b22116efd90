// A dot from registers alone, to measure the peak by.
#if defined(PERCEPTA_SPIN_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef PERCEPTA_SPIN_INL
#undef PERCEPTA_SPIN_INL
#else
#define PERCEPTA_SPIN_INL
#endif

#include "backends/cpu/kernels/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace percepta::backends::cpu::HWY_NAMESPACE {

template <class Dot>
HWY_INLINE Floats add_any(Floats sum, Words operand) {
  if constexpr (Dot::kIsMatrix) {
    return Dot::add_square(sum, operand, operand);
  } else if constexpr (Dot::kStepWords == 1) {
    return Dot::add(sum, operand, operand);
  } else if constexpr (Dot::kHasMultipliers) {
    alignas(64) static constexpr std::array<Word, kLanes> kMultipliers{};
    return Dot::add(sum, operand, operand, operand, operand, kMultipliers.data());
  } else {
    return Dot::add(sum, operand, operand, operand, operand);
  }
}

template <class Dot>
HWY_INLINE void add_row(Floats (&sums)[kTileVectors], Words operand) {
  Words panel[2][kTileVectors];
  unrolled<kTileVectors>([&](auto v) PERCEPTA_LAMBDA { panel[0][v] = panel[1][v] = operand; });
  if constexpr (requires { Dot::add_to_row(sums, operand, operand, panel); }) {
    Dot::add_to_row(sums, operand, operand, panel);
  } else {
    unrolled<kTileVectors>([&](auto v)
                               PERCEPTA_LAMBDA { sums[v] = add_any<Dot>(sums[v], operand); });
  }
}

template <class Dot>
double spin(int64_t rounds) {
  volatile Word unknown = 0x3F803F80;
  const Words operand = hn::Set(kWords, unknown);
  Tile<Dot, Dot::kTileRows, kTileVectors> tile;
  tile.each([&](Floats& sum, int, int64_t)
                PERCEPTA_LAMBDA { sum = floats_of(hn::Set(kWords, unknown)); });
  for (int64_t round = 0; round < rounds; ++round)
    unrolled<Dot::kTileRows>([&](auto r) PERCEPTA_LAMBDA { add_row<Dot>(tile.sums[r], operand); });
  tile.each([&](Floats& sum, int, int64_t)
                PERCEPTA_LAMBDA { unknown = hn::GetLane(bits_of(sum)); });
  constexpr int64_t kDepth =
      (Dot::kIsMatrix ? 2 : Dot::kStepWords) * sizeof(Word) / sizeof(typename Dot::Element);
  return 2.0 * static_cast<double>(rounds) * Dot::kTileRows * kPanel * kDepth;
}

}  // namespace percepta::backends::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

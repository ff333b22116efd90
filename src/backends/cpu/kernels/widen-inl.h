// Turns a panel of compact weights into floats, just before it is multiplied.
#if defined(PERCEPTA_WIDEN_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef PERCEPTA_WIDEN_INL
#undef PERCEPTA_WIDEN_INL
#else
#define PERCEPTA_WIDEN_INL
#endif

#include "backends/cpu/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace percepta::backends::cpu::HWY_NAMESPACE {

/// In a panel's words, the halves of two steps of depth lie in pairs. This puts those of the first
/// step before those of the second, so that widening them takes no shuffle.
template <int64_t kMostOutputs>
HWY_INLINE void unpair(Word* row, int64_t outputs) {
  std::array<Word, kMostOutputs> pairs;
  std::copy_n(row, outputs, pairs.data());
  auto* const halves = reinterpret_cast<uint16_t*>(row);
  for (int64_t n = 0; n < outputs; n += kLanes) {
    const Words words = hn::LoadU(kWords, &pairs[n]);
    store_halves(hn::And(words, hn::Set(kWords, 0xFFFF)), halves + n);
    store_halves(hn::ShiftRight<16>(words), halves + outputs + n);
  }
}

HWY_INLINE void widen_f16(const F16* from, int64_t count, float* to) {
#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128
  // Highway's plain conversion would make infinities and NaN finite.
  for (int64_t i = 0; i < count; ++i) to[i] = to_float(from[i]);
#else
  constexpr hn::Rebind<hwy::float16_t, hn::ScalableTag<float> > kF16s;
  const auto* halves = reinterpret_cast<const hwy::float16_t*>(from);
  for (int64_t i = 0; i < count; i += 2 * kLanes) {
    store(hn::PromoteTo(kFloats, hn::LoadU(kF16s, halves + i)), to + i);
    store(hn::PromoteTo(kFloats, hn::LoadU(kF16s, halves + i + kLanes)), to + i + kLanes);
  }
#endif
}

// These two take words that lie `stride` apart, and write vectors as far apart.

HWY_INLINE void widen_bf16(const Word* from, float* to, int64_t stride) {
  const Words pairs = hn::LoadU(kWords, from);
  store(floats_of(hn::ShiftLeft<16>(pairs)), to);
  store(floats_of(upper_halves(pairs)), to + stride);
}

HWY_INLINE void widen_levels(const Word* from, float* to, int64_t stride) {
  const auto word = [&](size_t byte) PERCEPTA_LAMBDA {
    return floats_of(hn::LoadU(kWords, from + byte / sizeof(Word) * stride));
  };
  const Floats scale = word(offsetof(LevelGroup, scale));
  const Floats offset = word(offsetof(LevelGroup, offset));
  const auto put = [&](int index, Ints in_top_byte) PERCEPTA_LAMBDA {
    const Floats level = hn::ConvertTo(kFloats, hn::ShiftRight<24>(in_top_byte));
    store(hn::MulAdd(level, scale, offset), to + index * stride);
  };
  for (int i = 0; i < LevelGroup::kValues; i += 4) {
    const Ints four = ints_of(word(offsetof(LevelGroup, levels) + i));
    put(i, hn::ShiftLeft<24>(four));
    put(i + 1, hn::ShiftLeft<16>(four));
    put(i + 2, hn::ShiftLeft<8>(four));
    put(i + 3, four);
  }
}

/// Both panels run over depth, then outputs. `scales` has one for each output, or is null.
inline HWY_NOINLINE void widen(Compact form, const Word* panel, int64_t depth, int64_t outputs,
                               const float* scales, float* out) {
  const auto by_units = [&](int64_t values, const auto& widen_unit) PERCEPTA_LAMBDA {
    const int64_t words = bytes_of(form, values) / sizeof(Word);
    for (int64_t k = 0; k < depth; k += values, panel += words * outputs) {
      for (int64_t n = 0; n < outputs; n += kLanes)
        widen_unit(panel + n, out + k * outputs + n, outputs);
    }
  };
  if (form == Compact::kF16) widen_f16(reinterpret_cast<const F16*>(panel), depth * outputs, out);
  if (form == Compact::kBf16) by_units(2, widen_bf16);
  if (form == Compact::kLevels) by_units(LevelGroup::kValues, widen_levels);
  if (scales == nullptr) return;
  for (float* row = out; row < out + depth * outputs; row += outputs) {
    for (int64_t n = 0; n < outputs; n += kLanes) store(load(row + n) * load(scales + n), row + n);
  }
}

}  // namespace percepta::backends::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

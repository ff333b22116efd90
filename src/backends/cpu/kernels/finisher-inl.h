// The epilogue of a product on AMX. The vector units would idle while that multiplies, so each
// macro-tile's is spread over the steps of the next macro-tile.
#if defined(PERCEPTA_FINISHER_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef PERCEPTA_FINISHER_INL
#undef PERCEPTA_FINISHER_INL
#else
#define PERCEPTA_FINISHER_INL
#endif

#include "backends/cpu/kernels/amx-inl.h"

#if HWY_TARGET == HWY_AVX3
HWY_BEFORE_NAMESPACE();
namespace percepta::backends::cpu::HWY_NAMESPACE {

/// Where the two panels of a macro-tile start among the sums: side by side or, in a gated linear,
/// some values and their factors. A panel that has no neighbour serves as both.
struct Panels {
  HWY_INLINE Panels(const Product& product, int64_t macro_tile)
      : is_gated(product.epilogue.factor.first.data != nullptr),
        left(macro_tile * (is_gated ? kLanes : kAmxSide)),
        right(is_gated ? left + product.sums.columns / 2
                       : std::min(left + kLanes, product.sums.columns - kLanes)) {}

  bool is_gated;
  int64_t left;
  int64_t right;
};

/// What turns a vector of sums into values.
template <class Element>
struct Columns {
  HWY_INLINE Columns() {}
  HWY_INLINE Columns(const Scales& scales, const float* biases, int64_t first, int64_t count)
      : extent{std::clamp<int64_t>(count - first, 0, kLanes)},
        bias(biases != nullptr ? load(biases + first, extent) : all(0)) {
    if constexpr (std::is_same_v<Element, int8_t>) {
      scale = load(scales.of_columns + first);
      offset = hn::LoadU(kInts, scales.offsets + first);
    }
  }

  HWY_INLINE Floats values(const float* sums, const float* row_scale) const {
    if constexpr (std::is_same_v<Element, Bf16>) return load(sums) + bias;
    return hn::MulAdd(hn::ConvertTo(kFloats, ints_of(load(sums)) - offset), all(*row_scale) * scale,
                      bias);
  }

  Part extent{};
  Floats bias = all(0);
  Floats scale = all(0);
  Ints offset = hn::Zero(kInts);
};

/// Finishes a macro-tile of sums, a few rows at a time.
template <class Element, class Activate, class Target>
class Finisher {
 public:
  HWY_INLINE explicit Finisher(const Activate& activate) : activate_(activate) {}

  HWY_INLINE void start(const Product& product, const float* sums, graph::Range rows,
                        const Panels& panels) {
    const Epilogue& epilogue = product.epilogue;
    const Matrix& out = product.destination;
    is_gated_ = panels.is_gated;
    left_ = {epilogue.scales, epilogue.bias, panels.left, out.columns};
    right_ = is_gated_ ? Columns<Element>(epilogue.factor_scales, epilogue.factor_bias, panels.left,
                                          out.columns)
                       : Columns<Element>(epilogue.scales, epilogue.bias, panels.left + kLanes,
                                          out.columns);
    sums_ = sums;
    end_ = sums + rows.size * kAmxSide;
    if constexpr (std::is_same_v<Element, int8_t>)
      row_scale_ = epilogue.scales.of_rows + rows.begin;
    target_ = reinterpret_cast<Target*>(out.row(rows.begin).data) + panels.left;
    target_stride_ = out.stride;
    residual_ = epilogue.residual.first.data != nullptr
                    ? epilogue.residual.row(rows.begin).floats() + panels.left
                    : nullptr;
    residual_stride_ = epilogue.residual.stride;
    fills_lines_ =
        residual_ == nullptr && right_.extent.count == kLanes &&
        (reinterpret_cast<intptr_t>(target_) | out.stride * sizeof(Target)) % amx::kLine == 0;
  }

  HWY_INLINE void finish(int64_t rows) {
    for (; rows > 0 && sums_ != end_; --rows) {
      const Floats left = activate_(left_.values(sums_, row_scale_));
      const Floats right = right_.values(sums_ + kLanes, row_scale_);
      if (is_gated_) {
        put(left * right, 0, left_.extent);
      } else {
        put_both(left, activate_(right));
      }
      sums_ += kAmxSide;
      if constexpr (std::is_same_v<Element, int8_t>) ++row_scale_;
      target_ += target_stride_;
      if (residual_ != nullptr) residual_ += residual_stride_;
    }
  }

 private:
  /// Whole lines go past the cache, which saves reading them first, and evicts no rows.
  HWY_INLINE void put_both(Floats left, Floats right) const {
    if (std::is_same_v<Target, NativeBf16> && fills_lines_) {
      __m512i line;
      asm("vcvtne2ps2bf16 %1, %2, %0" : "=v"(line) : "v"(left.raw), "v"(right.raw));
      return _mm512_stream_si512(reinterpret_cast<__m512i*>(target_), line);
    }
    put(left, 0, left_.extent);
    put(right, kLanes, right_.extent);
  }

  HWY_INLINE void put(Floats y, int64_t column, Part extent) const {
    // For the next panels. It is usually the residual too, which is overwritten.
    fetch_line(target_ + kAmxSide + column);
    store(residual_ != nullptr ? y + load(residual_ + column, extent) : y, target_ + column,
          extent);
  }

  Activate activate_;
  Columns<Element> left_;
  Columns<Element> right_;
  bool is_gated_ = false;
  bool fills_lines_ = false;
  const float* sums_ = nullptr;
  const float* end_ = nullptr;
  const float* row_scale_ = nullptr;
  Target* target_ = nullptr;
  int64_t target_stride_ = 0;
  const float* residual_ = nullptr;
  int64_t residual_stride_ = 0;
};

/// For a K block that is not the last.
struct NoFinisher {
  HWY_INLINE void finish(int64_t /*rows*/) {}
};

}  // namespace percepta::backends::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#endif

// Kernels that work on one row at a time.
// clang-format off
#include "backends/cpu/kernels/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/rows.cpp"
#include <hwy/foreach_target.h>
// clang-format on

#include <cmath>

#include "backends/cpu/kernels/functions-inl.h"

HWY_BEFORE_NAMESPACE();
namespace percepta::backends::cpu::HWY_NAMESPACE {
namespace {

void copy(Row from, Row to, int64_t count) {
  typed(from, [&](const auto* source) PERCEPTA_LAMBDA {
    typed(to, [&](auto* target) PERCEPTA_LAMBDA { copy_values(source, target, count); });
  });
}

const float* row_if_any(const Matrix& matrix, int64_t row) {
  return matrix.first.data != nullptr ? matrix.row(row).floats() : nullptr;
}

template <class Extent>
HWY_INLINE Floats with_bias(const float* sums, const float* bias, int64_t i, Extent extent) {
  const Floats x = load(sums + i, extent);
  return bias != nullptr ? x + load(bias + i, extent) : x;
}

template <class Activate, class Target>
HWY_NOINLINE void finish_rows(const Epilogue& epilogue, Activate activate, const Matrix& out,
                              Target* first) {
  constexpr int64_t kRowsAhead = 4;
  const int64_t columns = out.columns;
  const float* const bias = epilogue.bias;
  const float* const factor_bias = epilogue.factor_bias;
  for (int64_t r = 0; r < out.rows; ++r) {
    const float* const values = epilogue.values.row(r).floats();
    const float* const factor = row_if_any(epilogue.factor, r);
    const float* const residual = row_if_any(epilogue.residual, r);
    Target* const target = first + r * out.stride;
    const Row later = out.row(r + kRowsAhead);  // Usually the residual too, which is overwritten.
    for_vectors(columns, [&](int64_t i, auto extent) PERCEPTA_LAMBDA {
      prefetch_line<true>((later + i).data);
      Floats y = activate(with_bias(values, bias, i, extent));
      if (factor != nullptr) y *= with_bias(factor, factor_bias, i, extent);
      store(residual != nullptr ? y + load(residual + i, extent) : y, target + i, extent);
    });
  }
}

void finish(const Epilogue& epilogue, const Matrix& out) {
  with_activation(epilogue.activation, [&](const auto& activate) PERCEPTA_LAMBDA {
    typed_target(out.first,
                 [&](auto* first) PERCEPTA_LAMBDA { finish_rows(epilogue, activate, out, first); });
  });
}

/// The mean of `term` over a row, in four sums so that no addition waits for the last.
template <class Term>
HWY_INLINE float mean_of(const float* row, int64_t count, const Term& term) {
  Floats a = all(0);
  Floats b = a;
  Floats c = a;
  Floats d = a;
  int64_t done = 0;
  for (; done + 4 * kLanes <= count; done += 4 * kLanes) {
    a += term(load(row + done));
    b += term(load(row + done + kLanes));
    c += term(load(row + done + 2 * kLanes));
    d += term(load(row + done + 3 * kLanes));
  }
  for_vectors(count - done, [&](int64_t i, auto extent) PERCEPTA_LAMBDA {
    a += only(term(load(row + done + i, extent)), extent);
  });
  return sum_of((a + b) + (c + d)) / static_cast<float>(count);
}

HWY_INLINE float mean_of(const float* row, int64_t count) {
  return mean_of(row, count, [](Floats value) PERCEPTA_LAMBDA { return value; });
}

HWY_INLINE float variance_about(Floats mean, const float* row, int64_t count) {
  return mean_of(row, count,
                 [&](Floats value) PERCEPTA_LAMBDA { return (value - mean) * (value - mean); });
}

/// A variance that overflowed would otherwise give plausible zeros.
HWY_INLINE Floats inverse_deviation(float variance, float epsilon) {
  return all(std::isinf(variance) ? NAN : 1 / std::sqrt(variance + epsilon));
}

/// out = function(row), element by element.
template <class Function>
HWY_INLINE void map_row(const float* row, int64_t count, Row out, const Function& function) {
  typed(out, [&](auto* target) PERCEPTA_LAMBDA {
    for_vectors(count, [&](int64_t i, auto extent) PERCEPTA_LAMBDA {
      store(function(load(row + i, extent)), target + i, extent);
    });
  });
}

void cumulative_norm(const Matrix& x, float epsilon, const Matrix& out) {
  double means = 0;
  double variances = 0;
  for (int64_t r = 0; r < x.rows; ++r) {
    const float* const row = x.row(r).floats();
    const auto count = static_cast<double>(r + 1);
    means += mean_of(row, x.columns);
    const Floats mean = all(static_cast<float>(means / count));
    variances += variance_about(mean, row, x.columns);
    const Floats scale = inverse_deviation(static_cast<float>(variances / count), epsilon);
    map_row(row, x.columns, out.row(r),
            [&](Floats value) PERCEPTA_LAMBDA { return (value - mean) * scale; });
  }
}

void softmax(const Matrix& x, const Matrix& out) {
  for (int64_t r = 0; r < x.rows; ++r) {
    const float* const row = x.row(r).floats();
    const Floats highest = all(*std::max_element(row, row + x.columns));
    const auto weight = [&](Floats value) PERCEPTA_LAMBDA {
      return power_of_two((value - highest) * all(kLog2E));
    };
    const Floats scale = all(1 / (mean_of(row, x.columns, weight) * static_cast<float>(x.columns)));
    map_row(row, x.columns, out.row(r),
            [&](Floats value) PERCEPTA_LAMBDA { return weight(value) * scale; });
  }
}

void clamp(const Matrix& x, float low, float high, const Matrix& out) {
  for (int64_t r = 0; r < x.rows; ++r) {
    map_row(x.row(r).floats(), x.columns, out.row(r),
            [=](Floats value) PERCEPTA_LAMBDA { return at_most(high, at_least(low, value)); });
  }
}

void norm(const Matrix& x, const NormSettings& settings, const Matrix& out) {
  const float* const gain = settings.gain;
  const float* const bias = settings.bias;
  for (int64_t r = 0; r < x.rows; ++r) {
    const float* const row = x.row(r).floats();
    const Floats mean = all(settings.centred ? mean_of(row, x.columns) : 0);
    const Floats scale = inverse_deviation(variance_about(mean, row, x.columns), settings.epsilon);
    typed_target(out.row(r), [&](auto* target) PERCEPTA_LAMBDA {
      for_vectors(x.columns, [&](int64_t i, auto extent) PERCEPTA_LAMBDA {
        __builtin_prefetch(row + x.stride + i);  // Memory would otherwise idle until the next row.
        Floats y = (load(row + i, extent) - mean) * scale;
        if (gain != nullptr) y *= load(gain + i, extent);
        if (bias != nullptr) y += load(bias + i, extent);
        store(y, target + i, extent);
      });
    });
  }
}

void rotate(Row head, const float* cosines, const float* sines, int64_t pairs, Row out) {
  typed(out, [&](auto* target)
                 PERCEPTA_LAMBDA { rotate_head(head.floats(), cosines, sines, pairs, target); });
}

void blend(const Matrix& x, std::span<const graph::Blend::Tap> taps, Row out) {
  typed(out, [&](auto* target) PERCEPTA_LAMBDA {
    for_vectors(x.columns, [&](int64_t i, auto extent) PERCEPTA_LAMBDA {
      Floats sum = all(0);
      for (const auto [row, weight] : taps) {
        sum = hn::MulAdd(all(weight), load(x.first.floats() + row * x.stride + i, extent), sum);
      }
      store(sum, target + i, extent);
    });
  });
}

void weigh_channels(std::span<const ChannelTap> taps, const float* bias, int64_t count, Row out) {
  typed(out, [&](auto* target) PERCEPTA_LAMBDA {
    for_vectors(count, [&](int64_t i, auto extent) PERCEPTA_LAMBDA {
      Floats sum = bias != nullptr ? load(bias + i, extent) : all(0);
      for (const auto [values, weights] : taps) {
        sum = hn::MulAdd(load(values + i, extent), load(weights + i, extent), sum);
      }
      store(sum, target + i, extent);
    });
  });
}

const RowKernels& table() {
  static constexpr RowKernels kTable{copy,  finish, norm,  cumulative_norm, softmax,
                                     clamp, rotate, blend, weigh_channels};
  return kTable;
}

}  // namespace
}  // namespace percepta::backends::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace percepta::backends::cpu {
const RowKernels& row_kernels() { return PERCEPTA_DISPATCH(table)(); }
}  // namespace percepta::backends::cpu
#endif

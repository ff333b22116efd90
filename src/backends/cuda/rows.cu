// The kernels that memory's speed bounds.
#include "backends/cuda/epilogue.cuh"

namespace percepta::backends::cuda {
namespace {

constexpr int kRowsPerBlock = 8;

template <class Work>
__global__ void quads_kernel(int64_t rows, int columns, Work work) {
  follow_earlier_kernels();
  const int64_t row = int64_t{blockIdx.x} * kRowsPerBlock + threadIdx.y;
  const int column = 4 * static_cast<int>(blockIdx.y * kWarp + threadIdx.x);
  if (row < rows && column < columns) work(row, column);
}

/// Calls `work(row, column)` for every fourth column of y.
template <class Work>
void for_quads(const Matrix& y, cudaStream_t stream, Work work) {
  launch(quads_kernel<Work>,
         dim3(blocks_for(y.rows, kRowsPerBlock), blocks_for(y.columns, 4 * kWarp)),
         {kWarp, kRowsPerBlock}, 0, stream, y.rows, y.columns, work);
}

/// For values that come from all over. Those beyond `columns` are zero.
template <class ValueAt>
__device__ void store_each(const Matrix& y, int64_t row, int column, int columns,
                           const ValueAt& value_at) {
  store_quad(y, row, column,
             Quad::of([&](int i) { return column + i < columns ? value_at(column + i) : 0.0F; }));
}

template <class Work>
__global__ void rows_kernel(int64_t rows, Work work) {
  follow_earlier_kernels();
  const int64_t row = int64_t{blockIdx.x} * kRowsPerBlock + threadIdx.y;
  if (row < rows) work(row);
}

/// Calls `work(row)` on a warp for each row of x, which the cache then holds between its passes.
template <class Work>
void for_rows(const Matrix& x, cudaStream_t stream, Work work) {
  launch(rows_kernel<Work>, blocks_for(x.rows, kRowsPerBlock), {kWarp, kRowsPerBlock}, 0, stream,
         x.rows, work);
}

/// Calls `body(column)` for this lane's quads of a row.
template <class Body>
__device__ void for_own_quads(const Matrix& x, const Body& body) {
  for (int column = 4 * static_cast<int>(threadIdx.x); column < x.columns; column += 4 * kWarp)
    body(column);
}

/// The mean of `term` over a row.
template <class Term>
__device__ float mean_of(const Matrix& x, int64_t row, const Term& term) {
  Quad sums{};
  for_own_quads(x, [&](int column) {
    const Quad quad = load_quad(x, row, column);
    sums = sums + Quad::of([&](int i) { return column + i < x.columns ? term(quad[i]) : 0.0F; });
  });
  return warp_sum(sums[0] + sums[1] + sums[2] + sums[3]) / static_cast<float>(x.columns);
}

__device__ float row_mean(const Matrix& x, int64_t row) {
  return mean_of(x, row, [](float value) { return value; });
}

__device__ float row_variance(const Matrix& x, int64_t row, float mean) {
  return mean_of(x, row, [=](float value) { return (value - mean) * (value - mean); });
}

/// Of the values from `first` to `last`.
__device__ float running_mean(const float* values, int64_t first, int64_t last) {
  float sum = 0;
  for (int64_t i = first + threadIdx.x; i <= last; i += kWarp) sum += values[i];
  return warp_sum(sum) / static_cast<float>(last - first + 1);
}

template <class Function>
__device__ Quad mapped(const Matrix& x, int64_t row, int column, const Function& function) {
  const Quad quad = load_quad(x, row, column);
  return Quad::of([&](int i) { return function(quad[i]); });
}

__device__ Quad standardised(const Matrix& x, int64_t row, int column, float mean, float scale) {
  return mapped(x, row, column, [=](float value) { return (value - mean) * scale; });
}

__device__ void store_scaled(const Quad& quad, const Matrix& gain, const Matrix& bias,
                             const Matrix& y, int64_t row, int column) {
  store_quad(
      y, row, column,
      plus(gain.data != nullptr ? quad * load_quad(gain, 0, column) : quad, bias, 0, column));
}

constexpr int kNormRows = 4;  // In a block.

struct Normalising {
  const Quad* x;
  char* y;
  const Quad* gain;
  const Quad* bias;
  int64_t rows;
  int64_t x_stride;  ///< In quads, as the next two are.
  int64_t y_stride;
  int quads;
  float epsilon;
  bool centres;
};

/// A warp holds a row in its registers, kQuads quads in each lane, and so reads it only once. No
/// load waits behind a branch or a store, so all of a row's are in flight together.
template <int kQuads, bool kIsBf16>
__global__ void __launch_bounds__(kNormRows* kWarp)
    norm_kernel(const __grid_constant__ Normalising n) {
  follow_earlier_kernels();
  // The last rows go first: L2 still holds them, and the next product starts where this ends.
  const int64_t row = n.rows - 1 - (int64_t{blockIdx.x} * kNormRows + threadIdx.y);
  if (row < 0) return;
  const auto place_of = [](int q) { return q * kWarp + static_cast<int>(threadIdx.x); };
  Quad quads[kQuads];
  const auto update = [&](const auto& new_quad) {
#pragma unroll
    for (int q = 0; q < kQuads; ++q) quads[q] = new_quad(quads[q], min(place_of(q), n.quads - 1));
  };
  const auto mean_of_quads = [&](const auto& term) {
    Quad sums{};
#pragma unroll
    for (int q = 0; q < kQuads; ++q) {
      if (place_of(q) < n.quads) sums = sums + term(quads[q]);
    }
    return warp_sum(sums[0] + sums[1] + sums[2] + sums[3]) / static_cast<float>(4 * n.quads);
  };
  update([&](const Quad& /*unset*/, int place) { return n.x[row * n.x_stride + place]; });
  if (n.centres) {
    const float mean = mean_of_quads([](const Quad& quad) { return quad; });
    update(
        [&](const Quad& quad, int /*place*/) { return quad + Quad{{-mean, -mean, -mean, -mean}}; });
  }
  const float scale =
      1 / sqrtf(mean_of_quads([](const Quad& quad) { return quad * quad; }) + n.epsilon);
  update([&](const Quad& quad, int /*place*/) { return quad * scale; });
  if (n.gain != nullptr)
    update([&](const Quad& quad, int place) { return quad * Quad(n.gain[place]); });
  if (n.bias != nullptr)
    update([&](const Quad& quad, int place) { return quad + Quad(n.bias[place]); });
#pragma unroll
  for (int q = 0; q < kQuads; ++q) {
    if (place_of(q) >= n.quads) break;
    const Quad& quad = quads[q];
    const int64_t place = row * n.y_stride + place_of(q);
    if constexpr (kIsBf16) {
      reinterpret_cast<uint2*>(n.y)[place] = narrowed(quad);
    } else {
      reinterpret_cast<Quad*>(n.y)[place] = quad;
    }
  }
}

constexpr int kMostNormQuads = 16;

template <bool kIsBf16>
auto norm_kernel_for(int quads) {
  return quads <= 6 * kWarp    ? norm_kernel<6, kIsBf16>
         : quads <= 8 * kWarp  ? norm_kernel<8, kIsBf16>
         : quads <= 10 * kWarp ? norm_kernel<10, kIsBf16>
                               : norm_kernel<kMostNormQuads, kIsBf16>;
}

bool has_whole_quads(const Matrix& x) {
  return x.columns % 4 == 0 && x.stride % 4 == 0 && reinterpret_cast<uintptr_t>(x.data) % 16 == 0;
}

constexpr int kChunkThreads = 256;

__global__ void chunks_kernel(const Chunk* chunks, int* found_special) {
  follow_earlier_kernels();
  constexpr uint32_t kExponent = 0x7F800000;
  const Chunk chunk = chunks[blockIdx.x];
  const Matrix from{const_cast<float*>(chunk.from), false, 1, chunk.count};
  const Matrix to{chunk.to, false, 1, chunk.count};
  bool is_special = false;
  for (int i = 4 * static_cast<int>(threadIdx.x); i < chunk.count; i += 4 * kChunkThreads) {
    const Quad quad = load_quad(from, 0, i);
    for (const float value : quad.values)
      is_special |= (__float_as_uint(value) & kExponent) == kExponent;
    store_quad(to, 0, i, quad);
  }
  if (is_special) *found_special = 1;
}

}  // namespace

void finish(Matrix values, Matrix factor, const Epilogue& epilogue, Matrix y, cudaStream_t stream) {
  for_quads(y, stream, [values, factor, e = epilogue, y] __device__(int64_t row, int column) {
    store_finished(load_quad(values, row, column),
                   e.is_gated ? load_quad(factor, row, column) : Quad{}, e, y, row, column);
  });
}

/// The smallest terms come first, since tensor cores cut off their sums.
void split_into_bf16(Matrix x, bool is_left, Matrix y, cudaStream_t stream) {
  const int each = y.columns / kSplitTerms;
  for_quads(y.part(0, each), stream, [=] __device__(int64_t row, int column) {
    const Quad whole = load_quad(x, row, column);
    const Quad high = widened(narrowed(whole));
    const Quad rest = whole + high * -1.0F;
    const Quad middle = widened(narrowed(rest));
    const Quad low = rest + middle * -1.0F;
    const auto put = [&](int term, const Quad& left, const Quad& right) {
      *reinterpret_cast<uint2*>(address(y, row, term * each + column)) =
          is_left ? narrowed(left) : narrowed(right);
    };
    put(0, low, high);
    put(1, middle, middle);
    put(2, high, low);
    put(3, middle, high);
    put(4, high, middle);
    put(5, high, high);
  });
}

void cut_patches(const Patching& patching, Matrix y, cudaStream_t stream) {
  for_quads(y, stream, [p = patching, y] __device__(int64_t row, int column) {
    const int across = p.width / p.side;
    const int line = p.side * p.channels;
    store_each(y, row, column, p.side * line, [&](int c) {
      const int64_t top = row / across * p.side + c / line;
      const int64_t index = top * p.width * p.channels + row % across * line + c % line;
      if (p.piece->holds_floats) return reinterpret_cast<const float*>(p.piece + 1)[index];
      const uint8_t value = reinterpret_cast<const uint8_t*>(p.piece + 1)[index];
      // An index that is not a constant would move the parameters into local memory.
      const auto of_channel = [c](const float (&all)[3]) {
        return c % 3 == 0 ? all[0] : c % 3 == 1 ? all[1] : all[2];
      };
      return (static_cast<float>(value * p.scale) - of_channel(p.mean)) / of_channel(p.deviation);
    });
  });
}

void unfold(Matrix x, Covered covered, Matrix y, cudaStream_t stream) {
  for_quads(y, stream, [=] __device__(int64_t row, int column) {
    store_each(y, row, column, covered.cells * x.columns, [&](int c) {
      const int32_t source = covered.rows[row * covered.cells + c / x.columns];
      return source < 0 ? 0.0F : load(x, source, c % x.columns);
    });
  });
}

void convolve_depthwise(Matrix x, Covered covered, Matrix weight, Matrix bias, Matrix y,
                        cudaStream_t stream) {
  for_quads(y, stream, [=] __device__(int64_t row, int column) {
    Quad sums{};
    for (int cell = 0; cell < covered.cells; ++cell) {
      const int32_t source = covered.rows[row * covered.cells + cell];
      if (source >= 0) sums = sums + load_quad(x, source, column) * load_quad(weight, cell, column);
    }
    store_quad(y, row, column, plus(sums, bias, 0, column));
  });
}

void gather(Matrix x, int64_t first, const int32_t* indices, Matrix y, cudaStream_t stream) {
  for_quads(y, stream, [=] __device__(int64_t row, int column) {
    const int64_t source = indices[row] - first;
    if (source >= 0 && source < x.rows) store_quad(y, row, column, load_quad(x, source, column));
  });
}

void blend(Matrix x, const Tap* taps, const int64_t* starts, Matrix y, cudaStream_t stream) {
  for_quads(y, stream, [=] __device__(int64_t row, int column) {
    Quad sums{};
    for (int64_t t = starts[row]; t < starts[row + 1]; ++t)
      sums = sums + load_quad(x, taps[t].row, column) * taps[t].weight;
    store_quad(y, row, column, sums);
  });
}

void rotate(Matrix x, Angles angles, Matrix y, cudaStream_t stream) {
  const int pairs = angles.cosines.columns;
  if (pairs % 4 == 0) {
    return for_quads(y.part(0, y.columns / 2), stream, [=] __device__(int64_t row, int column) {
      const int pair = column % pairs;
      const int first = 2 * column - pair;
      const QuadAngles own = QuadAngles::at(angles, row, pair);
      Quad left = load_quad(x, row, first);
      Quad right = load_quad(x, row, first + pairs);
      own.rotate(left, right);
      store_quad(y, row, first, left);
      store_quad(y, row, first + pairs, right);
    });
  }
  for_quads(y, stream, [=] __device__(int64_t row, int column) {
    store_each(y, row, column, y.columns, [&](int c) {
      const bool is_first = c % (2 * pairs) < pairs;
      const float sine = load(angles.sines, row, c % pairs);
      return turned(load(x, row, c), load(angles.cosines, row, c % pairs),
                    load(x, row, is_first ? c + pairs : c - pairs), is_first ? -sine : sine);
    });
  });
}

void normalise(Matrix x, bool centres, float epsilon, Matrix gain, Matrix bias, Matrix y,
               cudaStream_t stream) {
  const int quads = x.columns / 4;
  if (!x.is_bf16 && has_whole_quads(x) && has_whole_quads(y) && quads <= kMostNormQuads * kWarp) {
    const auto quads_of = [](const Matrix& of) { return static_cast<const Quad*>(of.data); };
    return launch(
        y.is_bf16 ? norm_kernel_for<true>(quads) : norm_kernel_for<false>(quads),
        blocks_for(x.rows, kNormRows), {kWarp, kNormRows}, 0, stream,
        Normalising{quads_of(x), static_cast<char*>(y.data), quads_of(gain), quads_of(bias), x.rows,
                    x.stride / 4, y.stride / 4, quads, epsilon, centres});
  }
  for_rows(x, stream, [=] __device__(int64_t row) {
    const float mean = centres ? row_mean(x, row) : 0;
    const float scale = 1 / sqrtf(row_variance(x, row, mean) + epsilon);
    for_own_quads(x, [&](int column) {
      store_scaled(standardised(x, row, column, mean, scale), gain, bias, y, row, column);
    });
  });
}

void normalise_cumulatively(Matrix x, const int32_t* firsts, float epsilon, float* scratch,
                            Matrix y, cudaStream_t stream) {
  float* const means = scratch;
  float* const variances = scratch + x.rows;
  for_rows(x, stream, [=] __device__(int64_t row) { means[row] = row_mean(x, row); });
  for_rows(x, stream, [=] __device__(int64_t row) {
    variances[row] = row_variance(x, row, running_mean(means, firsts[row], row));
  });
  for_rows(x, stream, [=] __device__(int64_t row) {
    const float mean = running_mean(means, firsts[row], row);
    const float scale = 1 / sqrtf(running_mean(variances, firsts[row], row) + epsilon);
    for_own_quads(x, [&](int column) {
      store_quad(y, row, column, standardised(x, row, column, mean, scale));
    });
  });
}

void softmax(Matrix x, Matrix y, cudaStream_t stream) {
  for_rows(x, stream, [=] __device__(int64_t row) {
    float highest = -INFINITY;
    for (int column = static_cast<int>(threadIdx.x); column < x.columns; column += kWarp)
      highest = fmaxf(highest, load(x, row, column));
    highest = warp_max(highest);
    const auto weight = [=](float value) { return expf(value - highest); };
    const float scale = 1 / (mean_of(x, row, weight) * static_cast<float>(x.columns));
    for_own_quads(
        x, [&](int column) { store_quad(y, row, column, mapped(x, row, column, weight) * scale); });
  });
}

void route(Matrix scores, Matrix bias, int chosen, float least_total, Matrix y,
           cudaStream_t stream) {
  for_rows(scores, stream, [=] __device__(int64_t row) {
    const auto key = [&](int column) { return load(scores, row, column) + load(bias, 0, column); };
    const auto kept = [&](int column) {
      const float own = key(column);
      int better = 0;
      for (int other = 0; other < scores.columns; ++other)
        better += key(other) > own || (key(other) == own && other < column) ? 1 : 0;
      return better < chosen ? load(scores, row, column) : 0.0F;
    };
    const int lane = static_cast<int>(threadIdx.x);
    float sum = 0;
    for (int column = lane; column < scores.columns; column += kWarp) sum += kept(column);
    const float total = warp_sum(sum) + least_total;
    for (int column = lane; column < scores.columns; column += kWarp)
      store(y, row, column, kept(column) / total);
  });
}

void clamp(Matrix x, float low, float high, Matrix y, cudaStream_t stream) {
  for_quads(y, stream, [=] __device__(int64_t row, int column) {
    store_quad(y, row, column, mapped(x, row, column, [=](float value) {
                 return value < low ? low : value > high ? high : value;
               }));
  });
}

void copy_chunks(const Chunk* chunks, int64_t count, int* found_special, cudaStream_t stream) {
  launch(chunks_kernel, static_cast<unsigned>(count), kChunkThreads, 0, stream, chunks,
         found_special);
}

void fill_with_noise(Matrix y, cudaStream_t stream) {
  for_quads(y, stream, [=] __device__(int64_t row, int column) {
    store_each(y, row, column, y.columns, [&](int c) {
      const auto index = static_cast<uint32_t>(row * y.columns + c) * 2654435761U;
      return static_cast<float>((index ^ index >> 15U) * 2654435761U) * 0x1p-31F - 1;
    });
  });
}

}  // namespace percepta::backends::cuda

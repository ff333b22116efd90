// The kernels that memory's speed bounds.
#include "backends/cuda/epilogue.cuh"

namespace percepta::backends::cuda {
namespace {

constexpr int kRowsPerBlock = 8;

template <class Work>
__global__ void quads_kernel(int64_t rows, int columns, Work work) {
  const int64_t row = int64_t{blockIdx.x} * kRowsPerBlock + threadIdx.y;
  const int column = 4 * static_cast<int>(blockIdx.y * kWarp + threadIdx.x);
  if (row < rows && column < columns) work(row, column);
}

/// Calls `work(row, column)` for every fourth column of y.
template <class Work>
void for_quads(const Matrix& y, cudaStream_t stream, Work work) {
  launch(quads_kernel<Work>, {blocks_for(y.rows, kRowsPerBlock), blocks_for(y.columns, 4 * kWarp)},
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

/// A warp holds a row in its registers, kQuads quads in each lane, and so reads it only once.
template <int kQuads>
__global__ void norm_kernel(Matrix x, bool centres, float epsilon, Matrix gain, Matrix bias,
                            Matrix y) {
  const int64_t row = int64_t{blockIdx.x} * kRowsPerBlock + threadIdx.y;
  if (row >= x.rows) return;
  const auto column_of = [](int quad) {
    return 4 * (quad * kWarp + static_cast<int>(threadIdx.x));
  };
  Quad quads[kQuads];
  const auto mean_of_quads = [&](const auto& term) {
    Quad sums{};
#pragma unroll
    for (int q = 0; q < kQuads; ++q) sums = sums + term(quads[q]);
    return warp_sum(sums[0] + sums[1] + sums[2] + sums[3]) / static_cast<float>(x.columns);
  };
#pragma unroll
  for (int q = 0; q < kQuads; ++q) {
    const auto* const first = reinterpret_cast<const float4*>(address(x, row, column_of(q)));
    const float4 four = column_of(q) < x.columns ? *first : float4{};
    quads[q] = {{four.x, four.y, four.z, four.w}};
  }
  if (centres) {
    const float mean = mean_of_quads([](const Quad& quad) { return quad; });
#pragma unroll
    for (int q = 0; q < kQuads; ++q) {
      if (column_of(q) < x.columns) quads[q] = Quad::of([&](int i) { return quads[q][i] - mean; });
    }
  }
  const float scale =
      1 / sqrtf(mean_of_quads([](const Quad& quad) { return quad * quad; }) + epsilon);
#pragma unroll
  for (int q = 0; q < kQuads; ++q) {
    if (column_of(q) < x.columns) store_scaled(quads[q] * scale, gain, bias, y, row, column_of(q));
  }
}

constexpr int kChunkThreads = 256;

__global__ void chunks_kernel(const Chunk* chunks, int* found_special) {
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
  for_quads(
      y, stream,
      [x, cosines = angles.cosines, sines = angles.sines, y] __device__(int64_t row, int column) {
        const int pairs = cosines.columns;
        const auto turned = [&](int c, const auto& read) {
          const bool is_first = c % (2 * pairs) < pairs;
          return read(x, row, c) * read(cosines, row, c % pairs) +
                 read(x, row, is_first ? c + pairs : c - pairs) * read(sines, row, c % pairs) *
                     (is_first ? -1.0F : 1.0F);
        };
        const auto four = [](const Matrix& of, int64_t r, int c) { return load_quad(of, r, c); };
        const auto one = [](const Matrix& of, int64_t r, int c) { return load(of, r, c); };
        if (pairs % 4 == 0) return store_quad(y, row, column, turned(column, four));
        store_each(y, row, column, y.columns, [&](int c) { return turned(c, one); });
      });
}

void normalise(Matrix x, bool centres, float epsilon, Matrix gain, Matrix bias, Matrix y,
               cudaStream_t stream) {
  constexpr int kColumnsPerQuad = 4 * kWarp;
  const bool has_whole_quads = !x.is_bf16 && x.columns % 4 == 0 && x.stride % 4 == 0 &&
                               reinterpret_cast<uintptr_t>(x.data) % 16 == 0;
  if (has_whole_quads && x.columns <= 16 * kColumnsPerQuad) {
    return launch(x.columns <= 10 * kColumnsPerQuad ? norm_kernel<10> : norm_kernel<16>,
                  blocks_for(x.rows, kRowsPerBlock), {kWarp, kRowsPerBlock}, 0, stream, x, centres,
                  epsilon, gain, bias, y);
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

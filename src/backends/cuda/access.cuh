// Reading and writing a matrix of either type.
#pragma once

#include "backends/cuda/instructions.cuh"
#include "backends/cuda/kernels.h"

namespace percepta::backends::cuda {

constexpr int kWarp = 32;
constexpr unsigned kAllLanes = ~0U;
constexpr float kLog2E = 1.44269504F;
/// Attention's maximum starts here: finite, so that it can be subtracted from a hidden key's score.
constexpr float kLowestScore = -1e30F;

inline unsigned blocks_for(int64_t count, int each) {
  return static_cast<unsigned>((count + each - 1) / each);
}

__device__ inline float warp_sum(float value) {
  for (int distance = kWarp / 2; distance > 0; distance /= 2)
    value += __shfl_xor_sync(kAllLanes, value, distance);
  return value;
}

__device__ inline float warp_max(float value) {
  for (int distance = kWarp / 2; distance > 0; distance /= 2)
    value = fmaxf(value, __shfl_xor_sync(kAllLanes, value, distance));
  return value;
}

__device__ inline char* address(const Matrix& x, int64_t row, int column) {
  return static_cast<char*>(x.data) +
         ((x.rows == 1 ? 0 : row * x.stride) + column) * (x.is_bf16 ? 2 : 4);
}

__device__ inline float load(const Matrix& x, int64_t row, int column) {
  const char* at = address(x, row, column);
  return x.is_bf16 ? __uint_as_float(uint32_t{*reinterpret_cast<const uint16_t*>(at)} << 16U)
                   : *reinterpret_cast<const float*>(at);
}

__device__ inline void store(const Matrix& y, int64_t row, int column, float value) {
  char* at = address(y, row, column);
  if (y.is_bf16) {
    *reinterpret_cast<uint16_t*>(at) = static_cast<uint16_t>(packed(value, 0));
  } else {
    *reinterpret_cast<float*>(at) = value;
  }
}

/// Four neighbours in a row, which move in one access where they are aligned.
struct alignas(16) Quad {
  float values[4];

  template <class ValueAt>
  __device__ static Quad of(const ValueAt& value_at) {
    return {{value_at(0), value_at(1), value_at(2), value_at(3)}};
  }
  __device__ float operator[](int i) const { return values[i]; }
  __device__ Quad operator+(const Quad& other) const {
    return of([&](int i) { return values[i] + other[i]; });
  }
  __device__ Quad operator*(const Quad& other) const {
    return of([&](int i) { return values[i] * other[i]; });
  }
  __device__ Quad operator*(float factor) const {
    return of([&](int i) { return values[i] * factor; });
  }
};

/// Widens four bf16 values to floats.
__device__ inline Quad widened(uint2 all) {
  return {{__uint_as_float(all.x << 16U), __uint_as_float(all.x & 0xFFFF0000U),
           __uint_as_float(all.y << 16U), __uint_as_float(all.y & 0xFFFF0000U)}};
}

__device__ inline uint2 narrowed(const Quad& quad) {
  return {packed(quad[0], quad[1]), packed(quad[2], quad[3])};
}

/// a · cosine + b · sine, rounded alike in every kernel that rotates.
__device__ inline float turned(float a, float cosine, float b, float sine) {
  return fmaf(a, cosine, b * sine);
}

__device__ inline bool is_whole_quad(const Matrix& x, const char* at, int column) {
  return column + 4 <= x.columns && reinterpret_cast<uintptr_t>(at) % (x.is_bf16 ? 8 : 16) == 0;
}

/// With zeros beyond the row's end.
__device__ inline Quad load_quad(const Matrix& x, int64_t row, int column) {
  const char* at = address(x, row, column);
  if (!is_whole_quad(x, at, column))
    return Quad::of(
        [&](int i) { return column + i < x.columns ? load(x, row, column + i) : 0.0F; });
  if (!x.is_bf16) {
    const float4 all = *reinterpret_cast<const float4*>(at);
    return {{all.x, all.y, all.z, all.w}};
  }
  return widened(*reinterpret_cast<const uint2*>(at));
}

__device__ inline void store_quad(const Matrix& y, int64_t row, int column, const Quad& quad) {
  char* at = address(y, row, column);
  if (!is_whole_quad(y, at, column)) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if (column + i < y.columns) store(y, row, column + i, quad[i]);
    }
  } else if (y.is_bf16) {
    *reinterpret_cast<uint2*>(at) = narrowed(quad);
  } else {
    *reinterpret_cast<float4*>(at) = {quad[0], quad[1], quad[2], quad[3]};
  }
}

/// The angles of four neighbouring pairs. Their rows must be whole quads.
struct QuadAngles {
  Quad cosines;
  Quad sines;

  __device__ static QuadAngles at(const Angles& all, int64_t row, int pair) {
    const int64_t place = (row * all.cosines.stride + pair) / 4;
    return {static_cast<const Quad*>(all.cosines.data)[place],
            static_cast<const Quad*>(all.sines.data)[place]};
  }

  __device__ void rotate(Quad& left, Quad& right) const {
    const Quad before = left;
    left = Quad::of([&](int i) { return turned(before[i], cosines[i], right[i], -sines[i]); });
    right = Quad::of([&](int i) { return turned(right[i], cosines[i], before[i], sines[i]); });
  }
};

/// Calls `use` for each K block in turn, while `fetch` copies the next ones into a ring of kStages.
/// Each fetch must commit one group of copies, past the end too.
template <int kStages, class Fetch, class Use>
__device__ void for_fetched_blocks(int k_blocks, const Fetch& fetch, const Use& use) {
  for (int k_block = 0; k_block < kStages - 1; ++k_block) fetch(k_block);
  for (int k_block = 0; k_block < k_blocks; ++k_block) {
    await_groups<kStages - 2>();
    __syncthreads();
    fetch(k_block + kStages - 1);
    use(k_block);
  }
  await_copies();
}

}  // namespace percepta::backends::cuda

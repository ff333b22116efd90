#include "tma.h"

#include <algorithm>
#include <cstring>
#include <map>

#include "runtime.h"

namespace percepta::cuda_emulation {
namespace {

struct Tensor {
  std::byte* data;
  std::array<int64_t, 3> sizes;
  std::array<int64_t, 3> strides;  ///< In bytes.
  int span;                        ///< The bytes in a row of a box, which has one head.
  int rows;

  static Tensor of(const CUtensorMap& map) {
    Tensor tensor{};
    std::memcpy(&tensor, &map, sizeof tensor);
    return tensor;
  }

  /// Calls `visit(in_box, in_tensor)` for each value. Outside the tensor the second is null.
  template <class Visit>
  void for_values(const void* box, Coordinates at, const Visit& visit) const {
    const auto first = reinterpret_cast<uintptr_t>(box);
    if (first % (8 * span) != 0) report_fault("a box does not start where its swizzle does");
    for (int byte = 0; byte < rows * span; byte += static_cast<int>(strides[0])) {
      const std::array<int64_t, 3> place{at[0] + byte % span / strides[0], at[1],
                                         at[2] + byte / span};
      int64_t offset = 0;
      bool is_inside = true;
      for (size_t axis = 0; axis < place.size(); ++axis) {
        is_inside &= place[axis] >= 0 && place[axis] < sizes[axis];
        offset += place[axis] * strides[axis];
      }
      visit(swizzle(byte, span), is_inside ? data + offset : nullptr);
    }
  }
};

std::map<const MemoryBarrier*, Deferred> loads;

void end_phase_if_complete(MemoryBarrier& barrier) {
  if (barrier.pending > 0 || barrier.bytes != 0) return;
  barrier.pending = barrier.arrivals;
  barrier.parity ^= 1U;
}

}  // namespace

CUresult encode_tensor_map(CUtensorMap* map, CUtensorMapDataType type, cuuint32_t rank, void* data,
                           const cuuint64_t* sizes, const cuuint64_t* strides,
                           const cuuint32_t* box, const cuuint32_t* /*steps*/,
                           CUtensorMapInterleave /*interleave*/, CUtensorMapSwizzle swizzle,
                           CUtensorMapL2promotion /*promotion*/, CUtensorMapFloatOOBfill /*fill*/) {
  const cuuint32_t value_bytes = type == CU_TENSOR_MAP_DATA_TYPE_BFLOAT16 ? 2 : 4;
  const cuuint32_t span = swizzle == CU_TENSOR_MAP_SWIZZLE_128B ? 128 : 64;
  if (rank != 3 || (reinterpret_cast<uintptr_t>(data) | strides[0] | strides[1]) % 16 != 0 ||
      std::count(sizes, sizes + 3, 0) > 0 || box[0] * value_bytes != span || box[1] != 1 ||
      box[2] > 256) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  Tensor tensor{static_cast<std::byte*>(data),
                {},
                {value_bytes},
                static_cast<int>(span),
                static_cast<int>(box[2])};
  std::copy_n(sizes, 3, tensor.sizes.begin());
  std::copy_n(strides, 2, tensor.strides.begin() + 1);
  std::memcpy(map, &tensor, sizeof tensor);
  return CUDA_SUCCESS;
}

void MemoryBarrier::arrive() {
  if (--pending < 0) report_fault("an mbarrier has more arrivals than it expects");
  end_phase_if_complete(*this);
}

void MemoryBarrier::await(int ended_parity) {
  cuda_emulation::await([&] {
    if (static_cast<int>(parity) != ended_parity) return true;
    if (auto arriving = loads.extract(this)) {
      for (const auto& load : arriving.mapped()) load();
    }
    return static_cast<int>(parity) != ended_parity;
  });
}

void begin_load(void* to, const CUtensorMap& map, Coordinates at, MemoryBarrier& barrier) {
  const Tensor tensor = Tensor::of(map);
  const int bytes = tensor.rows * tensor.span;
  std::memset(to, 0xFF, bytes);
  loads[&barrier].emplace_back([=, &barrier] {
    std::memset(to, 0, bytes);
    tensor.for_values(to, at, [&](uintptr_t in_box, const std::byte* value) {
      if (value != nullptr)
        std::memcpy(static_cast<std::byte*>(to) + in_box, value, tensor.strides[0]);
    });
    barrier.bytes -= bytes;
    end_phase_if_complete(barrier);
  });
}

void store(const CUtensorMap& map, Coordinates at, const void* from, bool adds) {
  const Tensor tensor = Tensor::of(map);
  tensor.for_values(from, at, [&](uintptr_t in_box, std::byte* value) {
    const std::byte* const source = static_cast<const std::byte*>(from) + in_box;
    if (value == nullptr) return;
    if (adds) {
      *reinterpret_cast<float*>(value) += *reinterpret_cast<const float*>(source);
    } else {
      std::memcpy(value, source, tensor.strides[0]);
    }
  });
}

}  // namespace percepta::cuda_emulation

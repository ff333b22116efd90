// Hopper's tensor memory accelerator, and the mbarriers that tell of its copies.
#pragma once

#include <cuda.h>

#include <array>
#include <cstddef>
#include <cstdint>

namespace percepta::cuda_emulation {

/// As cuTensorMapEncodeTiled, for swizzled maps of three dimensions.
CUresult encode_tensor_map(CUtensorMap* map, CUtensorMapDataType type, cuuint32_t rank, void* data,
                           const cuuint64_t* sizes, const cuuint64_t* strides,
                           const cuuint32_t* box, const cuuint32_t* steps,
                           CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                           CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill);

/// Where a byte of shared memory really lies, if rows of `span` bytes are swizzled.
inline uintptr_t swizzle(uintptr_t address, uintptr_t span) {
  return address ^ (address / 128 % (span / 16) * 16);
}

struct MemoryBarrier {
  int16_t arrivals;
  int16_t pending;
  int32_t bytes : 31;  ///< These are expected, and have not come yet.
  uint32_t parity : 1;

  void arrive();
  /// The boxes that count towards it come only now, so that a reader who does not wait meets NaN.
  void await(int ended_parity);
};

using Coordinates = std::array<int, 3>;

void begin_load(void* to, const CUtensorMap& map, Coordinates at, MemoryBarrier& barrier);
void store(const CUtensorMap& map, Coordinates at, const void* from, bool adds);

}  // namespace percepta::cuda_emulation

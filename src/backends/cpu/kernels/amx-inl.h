// Intel's matrix unit. Its eight tiles, each of 16 lines, serve as a macro-tile of four for the
// sums, two for the rows on the left, and two for the columns on the right. It is driven in
// assembly, since the intrinsics would need a target of their own, which Highway lacks.
#if defined(PERCEPTA_AMX_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef PERCEPTA_AMX_INL
#undef PERCEPTA_AMX_INL
#else
#define PERCEPTA_AMX_INL
#endif

#include "backends/cpu/kernels/tile-inl.h"

#if HWY_TARGET == HWY_AVX3
HWY_BEFORE_NAMESPACE();
namespace percepta::backends::cpu::HWY_NAMESPACE::amx {

inline constexpr int64_t kLine = kAmxStepBytes;
inline constexpr int64_t kTileWords = kLanes * kLanes;
inline constexpr int64_t kMacroTileWords = kAmxSide * kAmxSide;

enum Register { kTopLeft, kTopRight, kBottomLeft, kBottomRight, kTop, kBottom, kLeft, kRight };

/// Holds the tiles for a while. Other libraries on this thread may shape them otherwise, and the
/// system saves them at each switch until they are released.
class Lease {
 public:
  HWY_INLINE Lease() { shape(kLanes); }
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;
  HWY_INLINE ~Lease() { asm volatile("tilerelease"); }

  /// Sets the rows in each half of the macro-tile. A change clears all tiles.
  HWY_INLINE void shape(int64_t rows) {
    if (config_.rows[kTop] == rows) return;
    std::fill_n(config_.rows.begin(), kLeft, rows);
    asm volatile("ldtilecfg %0" : : "m"(config_));
  }

 private:
  struct alignas(64) Config {
    uint8_t palette = 1;
    std::array<uint8_t, 15> reserved{};
    std::array<uint16_t, 16> row_bytes{kLine, kLine, kLine, kLine, kLine, kLine, kLine, kLine};
    std::array<uint8_t, 16> rows{0, 0, 0, 0, 0, 0, kLanes, kLanes};
  } config_;
};

template <int kTile>
HWY_INLINE void clear() {
  asm volatile("tilezero %%tmm%c0" : : "i"(kTile));
}

/// Lines that only pass through L1 do not evict those that stay.
enum Stay { kStays, kPasses };

/// Strides are in bytes.
template <int kTile, Stay kStay = kStays>
HWY_INLINE void load_tile(const void* from, int64_t stride = kLine) {
  if constexpr (kStay == kStays) {
    asm volatile("tileloadd (%0,%1), %%tmm%c2" : : "r"(from), "r"(stride), "i"(kTile) : "memory");
  } else {
    asm volatile("tileloaddt1 (%0,%1), %%tmm%c2" : : "r"(from), "r"(stride), "i"(kTile) : "memory");
  }
}

template <int kTile>
HWY_INLINE void store_tile(void* to, int64_t stride = kLine) {
  asm volatile("tilestored %%tmm%c2, (%0,%1)" : : "r"(to), "r"(stride), "i"(kTile) : "memory");
}

/// Adds to a tile of sums the product of its rows and its columns. In int8 the rows are unsigned.
template <class Element, int kSums>
HWY_INLINE void add_product() {
  constexpr int kRows = kTop + kSums / 2;
  constexpr int kColumns = kLeft + kSums % 2;
  if constexpr (std::is_same_v<Element, Bf16>) {
    asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0"
                 :
                 : "i"(kSums), "i"(kRows), "i"(kColumns));
  } else {
    asm volatile("tdpbusd %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(kSums), "i"(kRows), "i"(kColumns));
  }
}

/// A line's worth of depth, of the macro-tile's rows.
struct Rows {
  const std::byte* top;
  const std::byte* bottom;
  int64_t stride;
};

struct Operands {
  Rows rows;
  const Word* left;
  const Word* right;
};

/// One step of the macro-tile, or of its left panel. It calls `meanwhile` after each product.
template <class Element, Stay kRows, Stay kColumns, int kPanels = 2, class Meanwhile = NoOp>
HWY_INLINE void add_step(const Operands& operands, const Meanwhile& meanwhile = {}) {
  const auto& [rows, left, right] = operands;
  const auto add = [&](auto tile) PERCEPTA_LAMBDA {
    if constexpr (tile % 2 < kPanels) {
      add_product<Element, tile>();
      meanwhile();
    }
  };
  load_tile<kLeft, kColumns>(left);
  load_tile<kTop, kRows>(rows.top, rows.stride);
  add(Constant<kTopLeft>());
  if constexpr (kPanels == 2) load_tile<kRight, kColumns>(right);
  add(Constant<kTopRight>());
  load_tile<kBottom, kRows>(rows.bottom, rows.stride);
  add(Constant<kBottomLeft>());
  add(Constant<kBottomRight>());
}

/// As dense rows, of which the bottom half starts at `bottom`. It calls `meanwhile` after each
/// tile.
template <class Meanwhile = NoOp>
HWY_INLINE void store_macro_tile(float* to, int64_t bottom, const Meanwhile& meanwhile = {}) {
  unrolled<4>([&](auto tile) PERCEPTA_LAMBDA {
    store_tile<tile>(to + tile / 2 * bottom * kAmxSide + tile % 2 * kLanes, 2 * kLine);
    meanwhile();
  });
}

HWY_INLINE void clear_macro_tile() {
  unrolled<4>([](auto tile) PERCEPTA_LAMBDA { clear<tile>(); });
}

}  // namespace percepta::backends::cpu::HWY_NAMESPACE::amx
HWY_AFTER_NAMESPACE();
#endif

#endif

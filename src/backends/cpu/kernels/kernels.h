// The inner loops. Each is written once and compiled for every instruction set; all run on one
// thread. The tables below are those of the active instruction set.
#pragma once

#include <span>

#include "backends/backend.h"
#include "backends/cpu/matrix.h"

namespace percepta::backends::cpu {

/// For sums of int8 products: value = (sum − offset) · row scale · column scale.
struct Scales {
  const float* of_rows = nullptr;
  const float* of_columns = nullptr;
  const int32_t* offsets = nullptr;  ///< By column.
};

/// activation(values + bias) · (factor + factor_bias) + residual. All but `values` are optional,
/// and all are f32.
struct Epilogue {
  Matrix values;
  const float* bias = nullptr;
  graph::Activation activation = graph::Activation::kNone;
  Matrix factor;
  const float* factor_bias = nullptr;
  Matrix residual;
  /// Only AMX takes these. If they are set, the values and the factor are integers.
  Scales scales;
  Scales factor_scales;
};

struct NormSettings {
  bool centred = false;
  float epsilon = 0;
  const float* gain = nullptr;  ///< Optional, as is the bias.
  const float* bias = nullptr;
};

/// A row of values and the weight of each, in a depthwise convolution.
struct ChannelTap {
  const float* values;
  const float* weights;
};

struct RowKernels {
  void (*copy)(Row from, Row to, int64_t count);
  void (*finish)(const Epilogue& epilogue, const Matrix& out);
  void (*norm)(const Matrix& x, const NormSettings& settings, const Matrix& out);
  void (*cumulative_norm)(const Matrix& x, float epsilon, const Matrix& out);
  void (*softmax)(const Matrix& x, const Matrix& out);
  void (*clamp)(const Matrix& x, float low, float high, const Matrix& out);
  void (*rotate)(Row head, const float* cosines, const float* sines, int64_t pairs, Row out);
  void (*blend)(const Matrix& x, std::span<const graph::Blend::Tap> taps, Row out);
  void (*weigh_channels)(std::span<const ChannelTap> taps, const float* bias, int64_t count,
                         Row out);
};
const RowKernels& row_kernels();

/// A block of weights has a multiple of this many outputs: whole vectors, on any CPU.
inline constexpr int64_t kOutputMultiple = 16;
/// A product may write this many rows past the last.
inline constexpr int64_t kSpareRows = 7;
/// AMX works on macro-tiles of sums of this side, and on this many bytes of depth at a time.
inline constexpr int64_t kAmxSide = 32;
inline constexpr int64_t kAmxStepBytes = 64;
/// It takes rows up to this long in one go, and longer ones in K blocks.
inline constexpr int64_t kAmxWholeRowBytes = 3072;

/// Of a block of weights. They are of the operands' type, unless they are compact.
struct BlockShape {
  int64_t outputs = 0;
  int64_t depth = 0;
  Compact compact = Compact::kNone;
};

constexpr int64_t bytes_of(Compact compact, Type operands, int64_t weights) {
  return compact == Compact::kNone ? weights * bytes_of(operands) : bytes_of(compact, weights);
}

/// sums = x · weightsᵀ for one block of packed weights. A row of x is a whole number of 32-bit
/// words.
struct Product {
  Matrix x;
  const std::byte* weights = nullptr;
  Compact compact = Compact::kNone;
  /// Optional, for compact weights: what those of each output are multiplied by.
  const float* weight_scales = nullptr;
  Matrix sums;
  /// The block that this thread will probably want next, to be fetched meanwhile.
  const std::byte* next_weights = nullptr;
  /// Where the finished sums will go, to be fetched likewise.
  Matrix destination;
  /// AMX applies this itself, and keeps only partial sums in `sums`, in an order of its own.
  Epilogue epilogue;
  std::byte* scratch = nullptr;
};

/// The most integers that have one scale. The sums of more could overflow.
inline constexpr int64_t kMostScaledAlike = 1 << 16;

/// An integer of a quantized row is worth `scale`. Each sum with that row is too large by `offset`.
struct QuantizedRow {
  float scale;
  int32_t offset;
};

/// Turns the rows of one side of a product into integers.
struct RowQuantizer {
  /// What a padded row becomes.
  int64_t (*bytes)(int64_t depth);
  /// `scratch` holds a float for each integer.
  QuantizedRow (*quantize)(Row row, int64_t count, float* scratch, std::byte* out);
};

struct Quantizer {
  /// A row is padded to a multiple of this. Shorter rows gain nothing.
  int64_t block;
  /// The sums of longer rows could overflow.
  int64_t max_depth;
  /// Whether products leave integers, for the epilogue to scale. Otherwise the rows hold their own
  /// scales, and products leave floats.
  bool leaves_integers;
  RowQuantizer x;
  RowQuantizer weights;
};
const Quantizer& int16_quantizer();
const Quantizer& int8_quantizer();

struct GemmKernels {
  /// `weights` has one dense row for each output, in the block's form. The result is as large.
  void (*pack)(const std::byte* weights, BlockShape shape, Type operands, std::byte* packed);
  void (*multiply)(const Product& product);
  /// Keeps the arithmetic units busy from registers alone. Returns the operations done.
  double (*spin)(int64_t rounds);
  /// For a product of so many rows. Null if it needs none.
  int64_t (*scratch_bytes)(int64_t rows) = nullptr;
  int64_t output_multiple = kOutputMultiple;
};
const GemmKernels& f32_gemm();
const GemmKernels& bf16_gemm();
const GemmKernels& int16_gemm();
const GemmKernels& int8_gemm();
/// For int16, and null unless it is the faster: on x86 without VNNI.
const GemmKernels* strassen_gemm();
/// Null without AMX. Packed weights are padded to whole steps.
const GemmKernels* amx_bf16_gemm();
const GemmKernels* amx_int8_gemm();

/// Some queries of one head against all the keys of their segment.
struct AttentionTask {
  Matrix q;  ///< [queries, head width], as is `out`.
  Matrix k;  ///< [keys, head width], as is `v`.
  Matrix v;
  Matrix out;
  float scale = 1;
  float soft_cap = 0;
  graph::Band band;
  const graph::Rotations* rotations = nullptr;
  int64_t first_query = 0;  ///< Rows of the whole input, by which the rotations and the band go.
  int64_t first_key = 0;
  /// Empty unless there are relative positions.
  Size grid;
  Matrix position_q;
  Matrix table;
};

struct AttentionKernels {
  /// Tasks that start at multiples of this within their segment waste no lanes.
  int64_t query_tile;
  /// How much of the cache a task's queries may take.
  int64_t state_bytes;
  /// In a segment with fewer, quantizing would cost more than it gains.
  int64_t fewest_queries;
  int64_t (*scratch_bytes)(int64_t queries, int64_t head_width, Size grid);
  void (*attend)(const AttentionTask& task, std::byte* scratch);
};
/// Only these take relative positions, a band or a soft cap.
const AttentionKernels& float_attention(Type stored);
/// Each of these quantizes its operands, and is null on a CPU where it would gain nothing.
const AttentionKernels* int16_attention(Type stored);
const AttentionKernels* int8_attention(Type stored);
/// For bf16, and null without AMX.
const AttentionKernels* amx_attention();

}  // namespace percepta::backends::cpu

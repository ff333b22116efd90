// The kernels, as the host calls them. Each call only puts work on a stream.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

#include "graph/activation.h"

namespace percepta::backends::cuda {

/// Tensor cores want both sides of a product to be multiples of this.
inline constexpr int kProductMultiple = 8;

/// Long rows of a product's operands start on cache lines, from which they load faster.
constexpr int64_t product_stride(int64_t columns) {
  const int multiple = columns >= 512 ? 64 : kProductMultiple;
  return (columns + multiple - 1) / multiple * multiple;
}

/// In the device's memory.
struct Matrix {
  void* data = nullptr;
  bool is_bf16 = false;
  int64_t rows = 0;
  int columns = 0;
  int64_t stride = 0;  ///< Values from one row to the next.

  static Matrix dense(bool is_bf16, int64_t rows, int64_t columns) {
    return {nullptr, is_bf16, rows, static_cast<int>(columns), columns};
  }

  int64_t value_bytes() const { return is_bf16 ? 2 : 4; }
  /// Rounded up, so that what follows it is aligned.
  int64_t bytes() const { return (rows * stride * value_bytes() + 255) / 256 * 256; }
  Matrix at(void* memory) const { return {memory, is_bf16, rows, columns, stride}; }
  /// With the columns that a product reads, as far as the stride has room for them.
  Matrix with_padding() const {
    const int64_t padded = (columns + kProductMultiple - 1) / kProductMultiple * kProductMultiple;
    return {data, is_bf16, rows, static_cast<int>(padded < stride ? padded : stride), stride};
  }
  Matrix part(int first_column, int count) const {
    return {static_cast<char*>(data) + first_column * value_bytes(), is_bf16, rows, count, stride};
  }
};

using graph::Activation;

/// activation(values + bias) · (factor + factor_bias) + residual. Each part is optional, and a
/// matrix of one row serves all rows.
struct Epilogue {
  Matrix bias;
  Activation activation = Activation::kNone;
  bool is_gated = false;  ///< Whether there is a factor.
  Matrix factor_bias;
  Matrix residual;
};

/// An operand counts as zero beyond its columns.
void finish(Matrix values, Matrix factor, const Epilogue& epilogue, Matrix y, cudaStream_t stream);
inline void copy(Matrix x, Matrix y, cudaStream_t stream) { finish(x, {}, {}, y, stream); }

/// The epilogue of x · weightᵀ, in one kernel. Both are bf16, and their rows are whole multiples of
/// 16 bytes. If it is gated, the second half of the weight's rows gives the factor.
void multiply(Matrix x, Matrix weight, const Epilogue& epilogue, Matrix y, cudaStream_t stream);
/// The same where both are f32.
void multiply_floats(Matrix x, Matrix weight, const Epilogue& epilogue, Matrix y,
                     cudaStream_t stream);

/// An f32 value is the sum of three in bf16. Of the nine products of two values' parts, six reach
/// f32's precision. This writes the left or the right factors of those six side by side.
inline constexpr int kSplitTerms = 6;
void split_into_bf16(Matrix x, bool is_left, Matrix y, cudaStream_t stream);

/// An uploaded piece is this header, and then its values by y, x and channel.
struct alignas(16) PieceHeader {
  bool holds_floats = false;
};

struct Patching {
  const PieceHeader* piece = nullptr;
  int width = 0;
  int side = 0;
  int channels = 0;
  double scale = 1;
  float mean[3] = {};
  float deviation[3] = {};
};

/// Columns beyond a patch's become zero.
void cut_patches(const Patching& patching, Matrix y, cudaStream_t stream);

/// The rows of x under each of a window's cells, for each of its positions; -1 outside.
struct Covered {
  const int32_t* rows = nullptr;
  int cells = 0;
};

/// Columns beyond those of the cells become zero.
void unfold(Matrix x, Covered covered, Matrix y, cudaStream_t stream);
void convolve_depthwise(Matrix x, Covered covered, Matrix weight, Matrix bias, Matrix y,
                        cudaStream_t stream);

/// Writes only the rows whose index lies in x, which begins at index `first`.
void gather(Matrix x, int64_t first, const int32_t* indices, Matrix y, cudaStream_t stream);

struct Tap {
  int32_t row;
  float weight;
};

void blend(Matrix x, const Tap* taps, const int64_t* starts, Matrix y, cudaStream_t stream);

/// As graph::Rotations: [rows, pairs].
struct Angles {
  Matrix cosines;
  Matrix sines;
};

void rotate(Matrix x, Angles angles, Matrix y, cudaStream_t stream);
void normalise(Matrix x, bool centres, float epsilon, Matrix gain, Matrix bias, Matrix y,
               cudaStream_t stream);
/// `firsts` has the first row of each row's sequence, and `scratch` room for two floats a row.
void normalise_cumulatively(Matrix x, const int32_t* firsts, float epsilon, float* scratch,
                            Matrix y, cudaStream_t stream);
void softmax(Matrix x, Matrix y, cudaStream_t stream);
void route(Matrix scores, Matrix bias, int chosen, float least_total, Matrix y,
           cudaStream_t stream);
void clamp(Matrix x, float low, float high, Matrix y, cudaStream_t stream);

/// What one block of threads copies.
struct Chunk {
  static constexpr int64_t kMostFloats = 8192;
  const float* from;
  float* to;
  int count;
};

/// Sets `found_special` if a value is infinite or NaN.
void copy_chunks(const Chunk* chunks, int64_t count, int* found_special, cudaStream_t stream);

/// Varied values, since a GPU multiplies zeros at a higher clock.
void fill_with_noise(Matrix y, cudaStream_t stream);

/// Queries of one segment, which one block of threads works on.
struct QueryTile {
  int32_t first_query;
  int32_t queries;
  int32_t first_key;
  int32_t keys;
  int32_t before;  ///< The segment's band.
  int32_t after;
  int32_t seen_begin;  ///< The keys that any of these queries sees, counted from `first_key`.
  int32_t seen_end;
};

struct AttentionShape {
  bool is_bf16 = false;
  int head_width = 0;
  int grid_height = 0;
  bool adjusts_scores = false;  ///< With relative positions, a band or a soft cap.
  int64_t most_queries = 0;     ///< In one segment.
  int64_t most_keys = 0;
};

struct AttentionKernel {
  bool uses_tensor_cores = false;
  int tile_queries = 0;  ///< The most that a tile may have.
  /// Whether the kernel itself applies rotary positions to these.
  bool rotates_queries = false;
  bool rotates_keys = false;
  bool is_in_windows = false;  ///< Each segment is one tile, with as few keys.
};

AttentionKernel attention_kernel_for(const AttentionShape& shape);

struct Attention {
  AttentionKernel kernel;
  Matrix q;
  Matrix k;
  Matrix v;
  Matrix y;
  int heads = 0;
  float scale = 1;
  float soft_cap = 0;
  const QueryTile* tiles = nullptr;
  int tile_count = 0;
  Angles angles;
  /// Of relative positions, as in graph::Attention. The width is 0 if there are none.
  int grid_width = 0;
  int grid_height = 0;
  Matrix position_q;
  Matrix table;
  /// If the grid has several lines, room for rows × heads × (width + height) floats.
  float* terms = nullptr;
};

void attend(const Attention& attention, cudaStream_t stream);

}  // namespace percepta::backends::cuda

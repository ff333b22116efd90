// The kernels, as the host calls them. Each call only puts work on a stream.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

#include "graph/activation.h"

namespace percepta::backends::cuda {

/// In the device's memory.
struct Matrix {
  void* data = nullptr;
  bool is_bf16 = false;
  int64_t rows = 0;
  int columns = 0;
  int64_t stride = 0;  ///< Values from one row to the next.

  Matrix part(int first_column, int count) const {
    return {static_cast<char*>(data) + int64_t{first_column} * (is_bf16 ? 2 : 4), is_bf16, rows,
            count, stride};
  }
};

using graph::Activation;

/// activation(values + bias) · (factor + factor_bias) + residual. Only `values` is required, and a
/// matrix of one row serves all rows.
struct Epilogue {
  Matrix values;
  Matrix bias;
  Activation activation = Activation::kNone;
  Matrix factor;
  Matrix factor_bias;
  Matrix residual;
};

/// Columns beyond those of `values` become zero.
void finish(const Epilogue& epilogue, Matrix y, cudaStream_t stream);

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
void rotate(Matrix x, Matrix cosines, Matrix sines, Matrix y, cudaStream_t stream);
void normalise(Matrix x, bool centres, float epsilon, Matrix gain, Matrix bias, Matrix y,
               cudaStream_t stream);
/// `firsts` has the first row of each row's sequence, and `scratch` room for two floats a row.
void normalise_cumulatively(Matrix x, const int32_t* firsts, float epsilon, float* scratch,
                            Matrix y, cudaStream_t stream);
void softmax(Matrix x, Matrix y, cudaStream_t stream);
void clamp(Matrix x, float low, float high, Matrix y, cudaStream_t stream);
/// Sets `found` if a value is infinite or NaN.
void find_special(const float* values, int64_t count, int* found, cudaStream_t stream);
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

struct Attention {
  Matrix q;
  Matrix k;
  Matrix v;
  Matrix y;
  int heads = 0;
  float scale = 1;
  float soft_cap = 0;
  const QueryTile* tiles = nullptr;
  int tile_count = 0;
  int tile_queries = 0;
  /// Of relative positions, as in graph::Attention. The width is 0 if there are none.
  int grid_width = 0;
  int grid_height = 0;
  Matrix position_q;
  Matrix table;
  /// If the grid has several lines, room for rows × heads × (width + height) floats.
  float* terms = nullptr;
};

/// The most queries that a tile may have.
int tile_queries_for(int head_width, int64_t longest_segment);
void attend(const Attention& attention, cudaStream_t stream);

}  // namespace percepta::backends::cuda

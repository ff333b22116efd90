#pragma once

#include "nn/grids.h"
#include "nn/layers.h"

namespace percepta::nn {

/// Feature maps, one for each piece.
struct Maps {
  Value values;
  Grids sizes;
};

/// Zeros around a map. The first two differ only with a stride.
enum class Padding {
  kHalfKernel,  ///< PyTorch's usual, on every side.
  kSame,        ///< TensorFlow's, for sizes that the stride divides: the smaller half comes first.
  kCausal,      ///< All before the map, so that no output sees later inputs.
};

struct Convolution {
  graph::Affine affine;
  Size kernel;
  int stride = 1;
  Padding padding = Padding::kHalfKernel;
  bool is_depthwise = false;

  /// Takes the number of outputs from the file.
  static Convolution dense(const Binder& layer, int64_t channels, Size kernel, int stride = 1,
                           Bias bias = Bias::kIfPresent);
  static Convolution depthwise(const Binder& layer, int64_t channels, Size kernel, int stride = 1,
                               Bias bias = Bias::kIfPresent);

  int64_t outputs() const { return is_depthwise ? affine.weight->columns : affine.weight->rows; }
  Maps operator()(const Maps& x) const;
};

/// The length of the last axis of a layer's kernel, which a centred one needs to be odd.
int taps_of(const Binder& layer);
inline int odd_taps_of(const Binder& layer) { return taps_of(layer) / 2 * 2 + 1; }

}  // namespace percepta::nn

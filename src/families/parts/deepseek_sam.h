// What the generations of DeepSeek-OCR have in common.
#pragma once

#include "families/family.h"
#include "nn/sam.h"

namespace percepta::families {

/// SAM, shrunk 4 x 4 by two convolutions.
class DeepseekSam {
 public:
  static constexpr int kCell = 4 * nn::Sam::kPatch;

  DeepseekSam(const Source& source, int64_t outputs);

  /// The whole picture on a grey square, as Pillow's ImageOps.pad lays it.
  static Canvas padded(Recipe& recipe, int side, Filter filter);

  nn::Maps operator()(Graph& graph, Pieces pieces) const {
    return second_shrink_(first_shrink_(sam_(graph, pieces)));
  }
  void export_to(Export& gguf) const;

 private:
  DeepseekSam(const Source& source, const nn::Binder& tower, int64_t outputs);

  nn::SamSettings settings_;
  nn::Sam sam_;
  nn::Convolution first_shrink_;
  nn::Convolution second_shrink_;
};

}  // namespace percepta::families

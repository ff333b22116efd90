#pragma once

#include "families/parts/token_limits.h"

namespace percepta::families {

/// LLaVA-NeXT's tiling: an overview, then tiles on the best of some canvases. In the prompt the
/// tiles are joined into one map, with the padding cut off and a separator after each line.
class AnyResolution {
 public:
  /// Of a canvas's sides in a GGUF. A checkpoint always has the height first.
  enum class Order { kHeightFirst, kWidthFirst };

  /// `grid` is that of a tile's rows.
  AnyResolution(const Source& source, const nn::VitSettings& tower, Size grid, Order order);

  static bool is_used(const Source& source);

  LimitSupport support() const { return budget_.support(); }
  void tile(Recipe& recipe, const TokenLimits& limits) const;
  static void lay_out(const Recipe& recipe, PromptLayout& layout);
  void export_to(Export& gguf) const;

 private:
  int side_;
  Order order_;
  Filter filter_;
  std::vector<Size> canvases_;
  TileBudget budget_;
};

}  // namespace percepta::families

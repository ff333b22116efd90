// What the towers of Gemma 4 have in common.
#pragma once

#include "families/parts/processor.h"
#include "families/parts/tower_settings.h"
#include "families/video/rules.h"

namespace percepta::families::gemma4 {

inline constexpr float kEpsilon = 1e-6F;

/// A linear whose input and output are clamped, if the model was trained with bounds.
struct ClippedLinear {
  nn::Linear linear;
  std::optional<graph::Clamp> of_input;
  std::optional<graph::Clamp> of_output;

  ClippedLinear() = default;
  ClippedLinear(const nn::Binder& layer, int64_t outputs, int64_t inputs);
  /// Takes the number of outputs from the file.
  ClippedLinear(const nn::Binder& layer, int64_t inputs);

  Value operator()(Value x) const;
};

inline nn::Norm gainless_norm(float epsilon) { return nn::Norm({NormKind::kRms, epsilon}); }

/// The last step of every tower: a norm, and a projection to the language model's width.
class Embedder {
 public:
  Embedder() = default;
  Embedder(const Source& source, int64_t inputs, float epsilon);

  int64_t outputs() const { return projection_.outputs(); }
  Value operator()(Value x) const { return projection_(norm_(x)); }

 private:
  nn::Norm norm_;
  nn::Linear projection_;
};

struct CellBudget;
inline constexpr LlamaCppTraits kPicturesInLlamaCpp{.most_rows = 1120, .fewest_rows = 70};
Traits picture_traits(int64_t width, bool non_causal, const CellBudget& budget);
Traits sound_traits(int64_t width);

/// A learned vector for each column, and one for each line. They are never resampled.
class AxisPositions {
 public:
  enum class Order { kAxisFirst, kPositionFirst };

  AxisPositions() = default;
  AxisPositions(const nn::Binder& tensor, int64_t width, Order order);

  int64_t longest_side() const { return used_; }
  /// The columns' vectors, and then the lines'.
  const Weight& whole() const { return whole_; }
  Value operator()(Graph& graph, const Grids& grids) const;

 private:
  Weight whole_;
  int64_t used_ = 0;  ///< Of each axis.
  Weight table_;
};

/// Scales a picture, up or down, to fill a budget of square cells. Each becomes a row.
struct CellBudget {
  int patches;  ///< Along a cell's side.
  int side;     ///< The same in pixels.
  int cells;
  Filter filter;

  CellBudget(const Source& source, int patch);

  /// Fails if the picture would have a side of more than `longest` cells.
  void operator()(Recipe& recipe, const TokenLimits& limits, int64_t longest) const;
};

}  // namespace percepta::families::gemma4

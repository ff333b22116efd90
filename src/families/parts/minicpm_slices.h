// What the generations of MiniCPM-V have in common.
#pragma once

#include "families/family.h"

namespace percepta::families::minicpm {

/// An overview and, for a larger picture, slices. Each is of about the same area, in any shape.
struct Slices {
  Size overview;
  Size grid;  ///< Empty if there are none.
  Size slice;

  void cut(Recipe& recipe, Filter filter) const;
};

struct Slicer {
  int side = 0;  ///< Of a square of the pieces' area.
  int unit = 0;  ///< Their sides are multiples of it.
  /// Between equally good grids, in place of the one of fewer slices.
  bool prefers_more_lines = false;

  Slices operator()(Size picture, int most_slices) const;
};

inline constexpr Markers kOverviewTags{"<image>", "</image>"};
inline constexpr Markers kSliceTags{"<slice>", "</slice>"};

inline std::string number_tag() {
  return fmt::format("<image_id>{}</image_id>", PromptLayout::kNumber);
}

/// The picture's number if `is_numbered`, the overview, and the slices in lines.
void lay_out(const Recipe& recipe, PromptLayout& layout, bool is_numbered,
             Markers of_slice = kSliceTags, Markers of_all = {});

/// torch.arange in float32.
std::vector<float> float_range(double start, double step, int count);

/// For each patch, the table's entry in whose share of the piece it begins. `starts_of` gives those
/// fractions for a side of so many patches. The authors compare them in float32, and so land one
/// lower than whole numbers would on some exact boundaries.
Value nearest_positions(Graph& graph, const nn::PositionTable& positions, const Grids& grids,
                        std::vector<float> (*starts_of)(int patches));

}  // namespace percepta::families::minicpm

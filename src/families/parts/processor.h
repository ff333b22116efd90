// How pictures are prepared: a checkpoint's image processor says, and a GGUF mostly does not.
#pragma once

#include "families/family.h"

namespace percepta::families {

inline constexpr Normalization kClipStatistics{{0.48145466F, 0.4578275F, 0.40821073F},
                                               {0.26862954F, 0.26130258F, 0.27577711F}};
inline constexpr Normalization kImageNetStatistics{{0.485F, 0.456F, 0.406F},
                                                   {0.229F, 0.224F, 0.225F}};
inline constexpr Normalization kHalfStatistics{{0.5F, 0.5F, 0.5F}, {0.5F, 0.5F, 0.5F}};

Normalization read_normalization(const Source& source, Normalization fallback);
/// Refuses a processor that does not resize.
Filter read_filter(const Source& source, Filter fallback);
/// For one that resizes whatever its file says.
Filter read_resampling(const Source& source, Filter fallback);
/// As a GGUF has it.
std::string_view name_of(Filter filter);

media::Colour mean_colour(const Normalization& normalization);

/// A key of the processors that importers write: a crop's offset is rounded to even, as by
/// torchvision's transforms, and not down.
inline constexpr std::string_view kRoundsCropOffset = "rounds_crop_offset";
/// Another such key: the tower takes a file's pixels as they are stored, and the long side is
/// scaled in Immich's order of arithmetic.
inline constexpr std::string_view kPreparesAsImmich = "prepares_as_immich";

/// Makes one piece of a fixed size out of any picture.
struct Framing {
  Filter filter = Filter::kBicubic;
  /// The picture is first centred on a square of this colour.
  std::optional<media::Colour> square;
  /// It is stretched to this size, or else its short side becomes `short_side`.
  std::optional<Size> stretch;
  int short_side = 0;
  /// Last, this much is cut from the middle.
  std::optional<Size> crop;
  bool rounds_crop_offset = false;
  bool is_immichs = false;  ///< See `kPreparesAsImmich`.

  static Framing stretched(int side, Filter filter) { return {filter, {}, Size::square(side)}; }
  static Framing cropped(int side) { return {.short_side = side, .crop = Size::square(side)}; }
  /// On the mean colour, as LLaVA's authors do.
  static Framing padded(const nn::VitSettings& tower);

  Canvas operator()(Recipe& recipe, const Canvas& from) const;
  void operator()(Recipe& recipe) const { recipe.add((*this)(recipe, recipe.original())); }
};

/// Meta's way: the picture keeps its shape, is enlarged to one tile at most, and lies at the top
/// left of black tiles.
Canvas fit_on_tiles(Recipe& recipe, Size grid, int tile, Filter filter);

/// `fallback` with what the image processor says. A bare number for the size means what it does in
/// `fallback`: a square or a short side. The result must suit `tower`.
Framing read_framing(const Source& source, Framing fallback, const nn::VitSettings& tower);

}  // namespace percepta::families

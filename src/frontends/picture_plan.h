// What a picture and a document's page share.
#pragma once

#include "frontends/front_end.h"
#include "io/picture.h"
#include "media/recipe.h"

namespace percepta::frontends {

/// How the model encodes any picture of one size.
struct PicturePlan {
  PicturePlan(const PlanContext& context, Size size);

  /// Sets the modality, the size and the tiles.
  void describe(percepta_plan_info& info) const;
  void describe(size_t index, percepta_piece& piece) const;
  /// The most by which a picture with this header may be decoded smaller.
  media::Reduction reduction_for(const io::PictureHeader& header) const;
  /// Fails unless the decoder has found the size that was planned.
  void check_size(const media::PictureReader& picture, int reduction) const;

  media::Recipe recipe;
  runtime::Plan plan;
};

}  // namespace percepta::frontends

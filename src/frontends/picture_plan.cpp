#include "frontends/picture_plan.h"

namespace percepta::frontends {
namespace {

Size within_limit(Size size, const InputLimits& limits) {
  media::check_picture_size(size, limits.max_pixels);
  return size;
}

}  // namespace

PicturePlan::PicturePlan(const PlanContext& context, Size size)
    : recipe(within_limit(size, context.limits)) {
  const families::Tower& tower = require_tower(context.encoder, kPicture);
  const auto& family = dynamic_cast<const families::VisionFamily&>(*tower.family);
  family.tile(recipe, context.options.token_limits());
  plan = context.encoder.plan(tower, context.options, families::pieces_of(recipe),
                              [&](auto& layout) { family.lay_out(recipe, layout); });
}

void PicturePlan::describe(percepta_plan_info& info) const {
  info.modality = PERCEPTA_PICTURE;
  info.picture_width = recipe.picture().width;
  info.picture_height = recipe.picture().height;
  info.tile_columns = recipe.tiles().width;
  info.tile_rows = recipe.tiles().height;
}

void PicturePlan::describe(size_t index, percepta_piece& piece) const {
  const auto& [canvas, role, tile] = recipe.cutouts()[index];
  piece.role = static_cast<percepta_role>(role);
  piece.tile_column = tile.x;
  piece.tile_row = tile.y;
  piece.left = canvas.region.x;
  piece.top = canvas.region.y;
  piece.right = piece.left + canvas.region.width;
  piece.bottom = piece.top + canvas.region.height;
}

/// The model's own filter keeps at least `kLeftToFilter` of the shrinking, since the decoder's is
/// cruder.
media::Reduction PicturePlan::reduction_for(const io::PictureHeader& header) const {
  constexpr double kLeftToFilter = 1.5;
  int factor = 1;
  while (factor < header.most_reduction && 2 * factor * kLeftToFilter <= recipe.least_shrinking())
    factor *= 2;
  return {factor,
          {header.orientation.mirrors_across ? header.size.width % factor : 0,
           header.orientation.mirrors_down ? header.size.height % factor : 0}};
}

void PicturePlan::check_size(const media::PictureReader& picture, int reduction) const {
  if (picture.upright_size() != recipe.picture() / reduction)
    fail(Fault::kInput, "its size differs from the one in its header; save it again");
}

}  // namespace percepta::frontends

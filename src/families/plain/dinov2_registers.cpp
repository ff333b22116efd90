// DINOv2 with registers (Darcet et al., 2023): further tokens after the class token, without
// positions. Pooled: the class token.
#include "families/parts/plain_vit.h"

namespace percepta::families::dinov2_registers {
namespace {

PlainVitParts bind_dinov2_registers(const Source& source) {
  const nn::Binder weights = tower_under(source, "dinov2_with_registers");
  nn::Vit tower = bind_dinov2_tower(source, weights);
  tower.settings.resampling = nn::Resampling::kCubicAntialiased;
  if (const int count = source.tower.integer("num_register_tokens", 0, 1024, 4); count > 0) {
    const int width = tower.settings.width;
    Weight& table = tower.positions.table;
    table = nn::stacked({nn::rows_of(table, {0, 1}), nn::filled(count, width, 0),
                         nn::rows_of(table, {1, tower.positions.grid.area()})});
    tower.class_tokens = nn::stacked(
        {tower.class_tokens, (weights / "embeddings.register_tokens").matrix(count, width)});
    tower.settings.class_tokens += count;
  }
  return {tower, Framing::cropped(224), pool_class_token};
}

}  // namespace

extern const Entry kEntry = entry<PlainVit<bind_dinov2_registers>>(
    "dinov2-registers",
    [](const Source& source) { return source.is_checkpoint("dinov2_with_registers"); });

}  // namespace percepta::families::dinov2_registers

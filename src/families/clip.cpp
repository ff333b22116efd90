// CLIP's image tower (Radford et al., 2021). Pooled: the class token, normed and projected into
// the space of the text; it is not scaled to unit length.
#include "families/common/plain_tower.h"
#include "families/common/tower_settings.h"

namespace percepta::families {
namespace {

class Clip : public PlainTower {
 public:
  explicit Clip(const Source& source)
      : PlainTower(source, {source.weights / "vision_model", read_vit(source, clip_defaults())},
                   Framing::cropped(224)) {
    if (!source.pools()) return;
    const nn::VitSettings& settings = tower().settings;
    norm_ = {source.weights / "vision_model.post_layernorm", settings.width, settings.epsilon};
    const nn::Binder projection = source.weights / "visual_projection";
    // A tower that was saved by itself may have none.
    if (source.is_checkpoint("clip") || projection.has_weight()) {
      projection_ = {projection, settings.width, Bias::kIfPresent};
    }
  }

 private:
  Value pool(Value hidden, Pieces pieces) const override {
    const Value first = norm_(tower().class_rows(hidden, pieces));
    return projection_ ? projection_(first) : first;
  }
  int64_t pooled_width() const override {
    return projection_ ? projection_.outputs() : tower().settings.width;
  }

  nn::Norm norm_;
  nn::Linear projection_;
};

}  // namespace

extern const Entry kClip = entry<Clip>("clip", [](const Source& source) {
  return source.is_checkpoint("clip") || source.is_checkpoint("clip_vision_model");
});

}  // namespace percepta::families

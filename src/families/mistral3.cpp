// Mistral Small 3.1 and later (Mistral AI, 2025): Pixtral with 2 x 2 patches merged into each row.
#include "families/common/pixtral_pattern.h"

namespace percepta::families {
namespace {

int read_merge(const Source& source) {
  return (source.is_gguf() ? source.tower : source.settings)
      .integer("spatial_merge_size", 1, 16, 2);
}

class Mistral3 : public PixtralPattern {
 public:
  explicit Mistral3(const Source& source)
      : PixtralPattern(source, read_merge(source)), side_(read_merge(source)) {
    const int64_t width = settings().width;
    const nn::Binder projector = source.weights / Name{"mm", "multi_modal_projector"};
    const auto epsilon =
        static_cast<float>(source.settings.real("text_config.rms_norm_eps", settings().epsilon));
    norm_ = nn::rms_norm(projector / Name{"input_norm", "norm"}, width, epsilon);
    merger_ = nn::Linear(projector / Name{"patch_merger", "patch_merger.merging_layer"}, width,
                         width * side_ * side_, Bias::kIfPresent)
                  .for_channels_last(width);
  }

 private:
  Value merge_patches(Value x, const Grids& grids) const override {
    return merger_(nn::merge(norm_(x), grids, side_));
  }

  int side_;
  nn::Norm norm_;
  nn::Linear merger_;
};

}  // namespace

extern const Entry kMistral3 = entry<Mistral3>(
    "mistral3", [](const Source& source) { return PixtralPattern::matches(source, true); });

}  // namespace percepta::families

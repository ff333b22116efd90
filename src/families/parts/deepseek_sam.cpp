#include "families/parts/deepseek_sam.h"

#include "base/numbers.h"
#include "families/parts/processor.h"
#include "families/parts/tower_settings.h"

namespace percepta::families {
namespace {

nn::SamSettings read_settings(const Source& source) {
  const Settings& tower = source.tower;
  const Settings config = tower.section("sam_config");
  nn::SamSettings settings{{},
                           read_normalization(source, kHalfStatistics),
                           (source.is_gguf() ? tower : config).integer("window_size", 2, 64, 14),
                           config.has("global_attn_indexes")
                               ? config.integers("global_attn_indexes", 0, Settings::kMaxCount)
                               : std::vector{2, 5, 8, 11}};
  nn::TransformerSettings& blocks = settings;
  if (!source.is_gguf()) {
    require_integer(config, "patch_size", nn::Sam::kPatch);
    blocks = read_transformer(source.with_tower(config), {768, 12, 12});
    return settings;
  }
  blocks = {tower.count("sam.embedding_length"), tower.count("sam.head_count"),
            tower.integer("sam.block_count", 1, 1024)};
  if (blocks.width % blocks.heads != 0) tower.reject("sam.head_count", "it must divide the width");
  return settings;
}

}  // namespace

DeepseekSam::DeepseekSam(const Source& source, int64_t outputs)
    : DeepseekSam(source, source.weights / Name{"v.sam", "sam_model"}, outputs) {}

DeepseekSam::DeepseekSam(const Source& source, const nn::Binder& tower, int64_t outputs)
    : settings_(read_settings(source)),
      sam_(tower, settings_),
      first_shrink_(nn::Convolution::dense(tower / "net_2", sam_.outputs(), {3, 3}, 2)),
      second_shrink_{nn::Linear::of_kernel(tower / "net_3", outputs, first_shrink_.outputs(),
                                           {3, 3}, Bias::kIfPresent)
                         .affine,
                     {3, 3},
                     2} {}

Canvas DeepseekSam::padded(Recipe& recipe, int side, Filter filter) {
  const Size picture = recipe.picture();
  const double longest = std::max(picture.width, picture.height);
  const auto scaled = [&](int length) {
    return std::max(round_half_even(length / longest * side), 1);
  };
  const Size size{scaled(picture.width), scaled(picture.height)};
  const Point corner{round_half_even((side - size.width) / 2.0),
                     round_half_even((side - size.height) / 2.0)};
  return recipe.pad(recipe.resize(recipe.original(), size, filter), Size::square(side), corner,
                    {127, 127, 127});
}

void DeepseekSam::export_to(Export& gguf) const {
  gguf.set("sam.embedding_length", settings_.width);
  gguf.set("sam.head_count", settings_.heads);
  gguf.set("sam.block_count", settings_.depth);
  gguf.set("window_size", settings_.window);
}

}  // namespace percepta::families

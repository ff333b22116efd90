#include "families/parts/processor.h"

#include <algorithm>

#include "base/error.h"
#include "base/numbers.h"
#include "families/parts/tower_settings.h"
#include "media/sizing.h"

namespace percepta::families {
namespace {

constexpr int kMaxSide = 16384;
constexpr std::array<std::pair<std::string_view, Filter>, 3> kPillowsOrder{
    {{"lanczos", Filter::kLanczos},
     {"bilinear", Filter::kBilinear},
     {"bicubic", Filter::kBicubic}}};

std::array<float, kRgb> read_channels(const Settings& settings, std::string_view key,
                                      std::array<float, kRgb> fallback) {
  if (!settings.has(key)) return fallback;
  const std::vector<double> values = settings.reals(key);
  if (values.size() != 1 && values.size() != kRgb) settings.reject(key, "it must be three numbers");
  for (size_t c = 0; c < kRgb; ++c) fallback[c] = static_cast<float>(values[c % values.size()]);
  return fallback;
}

Size read_size(const Settings& settings, const std::string& key) {
  if (settings.has_number(key)) return Size::square(settings.integer(key, 1, kMaxSide));
  return {settings.integer(key + ".width", 1, kMaxSide),
          settings.integer(key + ".height", 1, kMaxSide)};
}

}  // namespace

Normalization read_normalization(const Source& source, Normalization fallback) {
  const Settings settings = source.is_gguf() ? source.tower : source.processor();
  source.processor().ignore("do_normalize");  // Converting has folded it into a GGUF's keys.
  Normalization result;
  result.scale =
      settings.flag("do_rescale", true) ? settings.real("rescale_factor", fallback.scale) : 1;
  if (!settings.flag("do_normalize", true)) return result;
  result.mean = read_channels(settings, "image_mean", fallback.mean);
  result.deviation = read_channels(settings, "image_std", fallback.deviation);
  if (std::ranges::min(result.deviation) <= 0) settings.reject("image_std", "it must be positive");
  return result;
}

Filter read_filter(const Source& source, Filter fallback) {
  const Settings processor = source.processor();
  require_flag(processor, "do_resize", true);
  return read_resampling(source, fallback);
}

Filter read_resampling(const Source& source, Filter fallback) {
  if (constexpr std::string_view kKey = "image_resize_algo"; source.tower.has(kKey)) {
    for (const auto& [name, filter] : kPillowsOrder) {
      if (source.tower.text(kKey) == name) return filter;
    }
    source.tower.reject(kKey, "only lanczos, bilinear and bicubic are implemented");
  }
  const Settings processor = source.processor();
  if (!processor.has("resample")) return fallback;
  return kPillowsOrder[processor.integer("resample", 1, 3) - 1].second;
}

std::string_view name_of(Filter filter) {
  return std::ranges::find(kPillowsOrder, filter, &std::pair<std::string_view, Filter>::second)
      ->first;
}

media::Colour mean_colour(const Normalization& normalization) {
  media::Colour colour;
  for (int c = 0; c < kRgb; ++c)
    colour[c] = static_cast<uint8_t>(std::clamp(normalization.mean[c] * 255, 0.0F, 255.0F));
  return colour;
}

Framing Framing::padded(const nn::VitSettings& tower) {
  Framing framing = cropped(tower.image_size);
  framing.square = mean_colour(tower.normalization);
  return framing;
}

Canvas Framing::operator()(Recipe& recipe, const Canvas& from) const {
  Canvas canvas = from;
  if (square) {
    canvas = recipe.pad_centred(from, Size::square(std::max(from.size().width, from.size().height)),
                                *square);
  }
  const auto scaled = is_immichs ? media::with_short_side_by_ratio : media::with_short_side;
  const Size size = stretch ? *stretch : scaled(canvas.size(), short_side);
  const Size wanted = crop.value_or(size);
  const Size kept{std::min(wanted.width, size.width), std::min(wanted.height, size.height)};
  const auto half = [&](int spare) {
    return rounds_crop_offset ? round_half_even(spare / 2.0) : spare / 2;
  };
  canvas = recipe.resize(canvas, size, filter,
                         {{half(size.width - kept.width), half(size.height - kept.height)}, kept});
  const Point corner{ceil_div(wanted.width - kept.width, 2),
                     ceil_div(wanted.height - kept.height, 2)};
  return recipe.pad(canvas, wanted, corner, {});
}

Canvas fit_on_tiles(Recipe& recipe, Size grid, int tile, Filter filter) {
  const Size picture = recipe.picture();
  const Size canvas = grid * tile;
  const Size bounds{std::clamp(picture.width, tile, canvas.width),
                    std::clamp(picture.height, tile, canvas.height)};
  const Canvas fitted =
      recipe.resize(recipe.original(), media::fitted_within(picture, bounds), filter);
  return recipe.pad(fitted, canvas, {}, {});
}

Framing read_framing(const Source& source, Framing fallback, const nn::VitSettings& tower) {
  const Settings processor = source.processor();
  Framing framing = fallback;
  framing.filter = read_filter(source, fallback.filter);
  if (!source.model.has_processor()) return framing;
  framing.rounds_crop_offset = processor.has(kRoundsCropOffset);
  framing.is_immichs = processor.has(kPreparesAsImmich);
  const bool is_bare = processor.has_number("size");
  if (processor.has("size.shortest_edge") || (is_bare && !fallback.stretch)) {
    if (processor.has("size.longest_edge"))
      processor.reject("size.longest_edge", "it is not implemented");
    framing.stretch.reset();
    framing.short_side = processor.integer(is_bare ? "size" : "size.shortest_edge", 1, kMaxSide);
  } else if (processor.has("size")) {
    framing.stretch = read_size(processor, "size");
  }
  if (!processor.flag("do_center_crop", fallback.crop.has_value())) {
    framing.crop.reset();
  } else if (processor.has("crop_size") || !fallback.crop) {
    framing.crop = read_size(processor, "crop_size");
  }

  std::optional<Size> result = framing.crop ? framing.crop : framing.stretch;
  if (!result && framing.square) result = Size::square(framing.short_side);
  const Size least = result.value_or(Size::square(framing.short_side)) / tower.patch;
  if (tower.resampling ? least.area() == 0 : !result || least != tower.grid()) {
    fail(Fault::kModel,
         "{}: the image processor's size does not match a tower of {} pixels in patches of {}; use "
         "the model's own preprocessor_config.json",
         source.model.name(), tower.image_size, tower.patch);
  }
  return framing;
}

}  // namespace percepta::families

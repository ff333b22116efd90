#include "media/recipe.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "media/line_resizer.h"
#include "media/resize_passes.h"

namespace percepta::media {
namespace {

/// Converting so many pixels' colours, or holding them, costs next to nothing.
constexpr int64_t kFewPixels = 1 << 19;

/// The nearest pixels of a reduced picture to a window of the whole one, and where that lies in
/// them.
struct ReducedWindow {
  Rect nearest;
  Extent across;
  Extent down;
};

ReducedWindow window_in(Size reduced, Reduction reduction, Rect window) {
  const auto locate = [&](int offset, int length, int limit, int& first, int& count) {
    const double begin = static_cast<double>(offset) / reduction.factor;
    const double extent = static_cast<double>(length) / reduction.factor;
    first = std::clamp(static_cast<int>(std::lround(begin)), 0, limit - 1);
    count = std::clamp(static_cast<int>(std::lround(begin + extent)), first + 1, limit) - first;
    return Extent{begin - first, extent};
  };
  Rect nearest;
  const Extent across = locate(window.origin.x - reduction.origin.x, window.size.width,
                               reduced.width, nearest.origin.x, nearest.size.width);
  const Extent down = locate(window.origin.y - reduction.origin.y, window.size.height,
                             reduced.height, nearest.origin.y, nearest.size.height);
  return {nearest, across, down};
}

/// One axis of a padded picture, reduced so that the pixels of what is `laid` on it stay whole.
struct PaddedAxis {
  PaddedAxis(int whole_size, int whole_corner, Extent laid, int factor) {
    const int start = whole_corner - static_cast<int>(std::lround(laid.begin * factor));
    corner = static_cast<int>(std::ceil(static_cast<double>(start) / factor));
    origin = start - corner * factor;
    size = (whole_size - origin + factor - 1) / factor;
  }

  int corner;
  int origin;
  int size;
};

/// The pixels that the picture covers, of an image of `size` that shows `region`. The others are
/// padding.
Rect covered_by(Size picture, Region region, Size size) {
  const auto pixel = [](double offset, double length, int pixels) {
    return std::clamp(static_cast<int>(std::lround(offset / length * pixels)), 0, pixels);
  };
  const Point first{pixel(-region.x, region.width, size.width),
                    pixel(-region.y, region.height, size.height)};
  return {first,
          {pixel(picture.width - region.x, region.width, size.width) - first.x,
           pixel(picture.height - region.y, region.height, size.height) - first.y}};
}

}  // namespace

Region Region::part(Rect window, Size whole) const {
  const double cell_width = width / whole.width;
  const double cell_height = height / whole.height;
  return {x + window.origin.x * cell_width, y + window.origin.y * cell_height,
          window.size.width * cell_width, window.size.height * cell_height};
}

Canvas Canvas::crop(Rect inner) const {
  const Point origin{window.origin.x + inner.origin.x, window.origin.y + inner.origin.y};
  return {step, {origin, inner.size}, region.part(inner, size())};
}

Recipe::Recipe(Size picture) : picture_(picture) { check_picture_size(picture); }

Canvas Recipe::original() const {
  const Region whole{0, 0, static_cast<double>(picture_.width),
                     static_cast<double>(picture_.height)};
  return {0, {{}, picture_}, whole};
}

Canvas Recipe::append(Step step, Size size, Region region) {
  if (size.width < 1 || size.height < 1 || size.area() > kMaxPixels) {
    fail(Fault::kInput,
         "this model would make {} x {} pixels of an image of {} x {}; crop it or scale it down",
         size.width, size.height, picture_.width, picture_.height);
  }
  step.size = size;
  steps_.push_back(step);
  bytes_ += size.area() * kRgb;
  return {static_cast<int>(steps_.size()), {{}, size}, region};
}

Canvas Recipe::resize(const Canvas& from, Size size, Filter filter) {
  return resize(from, size, filter, {{}, size});
}

Canvas Recipe::resize(const Canvas& from, Size size, Filter filter, Rect window) {
  if (size == from.size()) return from.crop(window);
  bytes_ += Size{window.size.width, from.size().height}.area() * kRgb;  // Between the passes.
  return append({from, Resize{size, filter, window}}, window.size, from.region.part(window, size));
}

Canvas Recipe::resize_unrounded(const Canvas& from, Size size, Filter filter,
                                const Normalization& normalization) {
  bytes_ += size.area() * kRgb * int64_t{sizeof(float)};
  return append({from, UnroundedResize{size, filter, normalization}}, size, from.region);
}

Canvas Recipe::pad_unrounded(const Canvas& from, Size size, float level,
                             const Normalization& normalization) {
  bytes_ += size.area() * kRgb * int64_t{sizeof(float)};
  return append({from, UnroundedPad{size, level, normalization}}, size,
                from.region.part({{}, size}, from.size()));
}

std::vector<float> Recipe::UnroundedPad::operator()(ImageView from) const {
  std::vector<float> floats(size.area() * kRgb);
  float* out = floats.data();
  for (int y = 0; y < size.height; ++y) {
    const int known = y < from.size.height ? from.size.width * kRgb : 0;
    for (int i = 0; i < size.width * kRgb; ++i)
      *out++ = normalization(i < known ? static_cast<float>(from.at(0, y)[i]) : level, i % kRgb);
  }
  return floats;
}

Canvas Recipe::pad(const Canvas& from, Size size, Point corner, Colour background) {
  if (size == from.size()) return from;
  const Region region = from.region.part({{-corner.x, -corner.y}, size}, from.size());
  return append({from, Pad{size, corner, background}}, size, region);
}

Canvas Recipe::pad_centred(const Canvas& from, Size size, Colour background) {
  const Point corner{(size.width - from.size().width) / 2, (size.height - from.size().height) / 2};
  return pad(from, size, corner, background);
}

void Recipe::add(const Canvas& canvas, Role role, Point tile) {
  constexpr size_t kMostPieces = 1 << 12;
  if (cutouts_.size() == kMostPieces) {
    fail(Fault::kInput, "this model would cut it into more than {} tiles; lower the token limit",
         kMostPieces);
  }
  cutouts_.push_back({canvas, role, tile});
  if (role == Role::kTile) {
    tiles_ = {std::max(tiles_.width, tile.x + 1), std::max(tiles_.height, tile.y + 1)};
  }
}

void Recipe::add_tiles(const Canvas& canvas, Size tile) {
  for (int y = 0; y < canvas.size().height / tile.height; ++y) {
    for (int x = 0; x < canvas.size().width / tile.width; ++x) {
      add(canvas.crop({{x * tile.width, y * tile.height}, tile}), Role::kTile, {x, y});
    }
  }
}

bool Recipe::keeps_scale(int step) const {
  while (step > 0 && std::holds_alternative<Pad>(steps_[step - 1].action))
    step = steps_[step - 1].from.step;
  return step == 0;
}

double Recipe::least_shrinking() const {
  const auto is_unscaled = [&](const Cutout& cutout) { return keeps_scale(cutout.canvas.step); };
  if (std::ranges::any_of(cutouts_, is_unscaled)) return 1;
  double least = std::min(picture_.width, picture_.height);
  for (const auto& [from, action, made] : steps_) {
    if (!keeps_scale(from.step) || std::holds_alternative<Pad>(action)) continue;
    if (std::holds_alternative<UnroundedPad>(action)) return 1;
    const auto* const resize = std::get_if<Resize>(&action);
    const Size to = resize != nullptr ? resize->size : made;
    least = std::min({least, static_cast<double>(from.size().width) / to.width,
                      static_cast<double>(from.size().height) / to.height});
  }
  return least;
}

bool Recipe::streams(int reduction_factor) const {
  const auto can_stream = [](const Step& step) {
    return step.from.step > 0 || std::holds_alternative<Resize>(step.action);
  };
  return (picture_ / reduction_factor).area() > kFewPixels &&
         least_shrinking() > reduction_factor && std::ranges::all_of(steps_, can_stream);
}

std::vector<Image> Recipe::resize_strips(const PictureReader& picture, int threads,
                                         Reduction reduction) const {
  std::vector<std::pair<size_t, LineResizer>> resizers;
  for (size_t index = 0; index < steps_.size(); ++index) {
    const Canvas& from = steps_[index].from;
    if (from.step > 0) continue;
    const auto& [size, filter, window] = std::get<Resize>(steps_[index].action);
    const auto [nearest, across, down] = window_in(picture.upright_size(), reduction, from.window);
    const Taps of_columns({nearest.size.width, across, size.width}, window.origin.x,
                          window.size.width, filter, library_);
    const Taps of_lines({nearest.size.height, down, size.height}, window.origin.y,
                        window.size.height, filter, library_);
    resizers.emplace_back(index, LineResizer(picture.stored_size(), picture.orientation(),
                                             of_columns.shifted(nearest.origin.x),
                                             of_lines.shifted(nearest.origin.y)));
  }
  constexpr int kMostBands = 4;  // More threads would only wait for the decoder.
  picture.read_strips(kBand * std::min(threads, kMostBands), [&](ImageView strip) {
    for (auto& [index, resizer] : resizers) resizer.add(strip, threads);
  });
  std::vector<Image> results(steps_.size());
  for (auto& [index, resizer] : resizers) results[index] = std::move(resizer).finish(threads);
  return results;
}

Prepared Recipe::run_steps(ImageView picture, std::vector<Image> resized, int threads,
                           Reduction reduction, const ColourConversion& convert) const {
  Prepared prepared;
  std::vector<Reduction> reductions(steps_.size() + 1);  // Of each step's result.
  reductions.front() = reduction;
  const auto source_of = [&](const Canvas& canvas) {
    const ImageView whole = canvas.step == 0 ? picture : prepared.images[canvas.step - 1].view();
    const auto [nearest, across, down] =
        window_in(whole.size, reductions[canvas.step], canvas.window);
    return ResizeSource{whole.crop(nearest), across, down};
  };
  const auto view_of = [&](const Canvas& canvas) { return source_of(canvas).pixels; };
  const auto data_of = [&](const Canvas& canvas) -> PieceData {
    if (canvas.step == 0 || prepared.floats[canvas.step - 1].empty()) return view_of(canvas);
    const auto [x, y] = canvas.window.origin;
    const int64_t line = int64_t{steps_[canvas.step - 1].size.width} * kRgb;
    return FloatView{&prepared.floats[canvas.step - 1][y * line + int64_t{x} * kRgb],
                     kRgb,
                     canvas.size(),
                     line,
                     kRgb,
                     1};
  };
  for (const auto& [from, action, made] : steps_) {
    std::vector<float>& floats = prepared.floats.emplace_back();
    if (const auto* step = std::get_if<Resize>(&action)) {
      prepared.images.push_back(from.step == 0 && !resized.empty()
                                    ? std::move(resized[prepared.images.size()])
                                    : media::resize(source_of(from), step->size, step->filter,
                                                    library_, step->window, threads));
      if (convert && keeps_scale(from.step)) {
        const Rect area = covered_by(picture_, from.region.part(step->window, step->size), made);
        convert_colours(convert, prepared.images.back(), area, threads);
      }
    } else if (const auto* exact = std::get_if<UnroundedResize>(&action)) {
      floats = media::resize_unrounded(source_of(from), exact->size, exact->filter,
                                       exact->normalization, threads);
      if (convert && keeps_scale(from.step)) convert_colours(convert, floats, exact->normalization);
      prepared.images.emplace_back();
    } else if (const auto* pad = std::get_if<UnroundedPad>(&action)) {
      floats = (*pad)(view_of(from));
      prepared.images.emplace_back();
    } else {
      const auto& [size, corner, background] = std::get<Pad>(action);
      const int factor = reductions[from.step].factor;
      const ResizeSource source = source_of(from);
      const PaddedAxis x(size.width, corner.x, source.across, factor);
      const PaddedAxis y(size.height, corner.y, source.down, factor);
      prepared.images.emplace_back(Size{x.size, y.size}, background)
          .paste(source.pixels, {x.corner, y.corner});
      reductions[prepared.images.size()] = {factor, {x.origin, y.origin}};
    }
  }
  for (const Cutout& cutout : cutouts_) prepared.pieces.push_back(data_of(cutout.canvas));
  for (int step = 1; step <= std::ssize(steps_); ++step) {
    if (!has_cutout_of(step)) prepared.images[step - 1] = {};
  }
  return prepared;
}

Prepared Recipe::run(PictureReader& picture, int threads, Reduction reduction) const {
  const ColourConversion& convert = picture.conversion();
  if (streams(reduction.factor))
    return run_steps({}, resize_strips(picture, threads, reduction), threads, reduction, convert);
  const bool converts_first =
      picture.upright_size().area() <= kFewPixels || least_shrinking() <= reduction.factor;
  Image whole = converts_first ? picture.read_in_srgb(threads) : picture.read_upright();
  Prepared prepared =
      run_steps(whole.view(), {}, threads, reduction, converts_first ? nullptr : convert);
  if (has_cutout_of(0)) prepared.images.push_back(std::move(whole));
  return prepared;
}

Prepared Recipe::run_detached(ImageView picture, int threads) const {
  if (!has_cutout_of(0)) return run(picture, threads);
  PictureReader copy(Image::copy_of(picture));
  return run(copy, threads);
}

int64_t Recipe::bytes_kept() const {
  int64_t bytes = has_cutout_of(0) ? picture_.area() * kRgb : 0;
  for (int step = 1; step <= std::ssize(steps_); ++step) {
    const auto& [from, action, size] = steps_[step - 1];
    if (std::holds_alternative<UnroundedResize>(action) ||
        std::holds_alternative<UnroundedPad>(action)) {
      bytes += size.area() * kRgb * int64_t{sizeof(float)};
    } else if (has_cutout_of(step)) {
      bytes += size.area() * kRgb;
    }
  }
  return bytes;
}

bool Recipe::has_cutout_of(int step) const {
  return std::ranges::any_of(cutouts_,
                             [&](const Cutout& cutout) { return cutout.canvas.step == step; });
}

}  // namespace percepta::media

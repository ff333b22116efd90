// MiniCPM-V 2.5 to 4.5 and MiniCPM-o (Yao et al., 2024): SigLIP over an overview and slices of any
// shape, each resampled to a few rows by learned queries.
#include <algorithm>
#include <cmath>
#include <map>

#include "base/numbers.h"
#include "families/parts/processor.h"
#include "families/parts/token_limits.h"
#include "families/parts/tower_settings.h"
#include "nn/query_pooling.h"

namespace percepta::families {
namespace {

constexpr int kUsualSlices = 9;
constexpr int kHeadWidth = 128;
constexpr float kEpsilon = 1e-6F;
constexpr int kLlama3Version = 2;

int read_version(const Source& source) {
  constexpr std::string_view kKey = "clip.minicpmv_version";
  const int version = source.settings.integer(kKey, 0, 1 << 20, kLlama3Version);
  if ((version < kLlama3Version || version > 6) && version != 100045) {
    source.settings.reject(kKey, "only MiniCPM-V 2.5 to 4.5 and MiniCPM-o are implemented");
  }
  return version;
}

nn::VitSettings read_settings(const Source& source) {
  nn::VitSettings settings = read_vit(source, siglip_defaults());
  settings.resampling = nn::Resampling::kLinear;  // Only so that the table may be of any side.
  // Early files count one block fewer than they hold, and than the authors run.
  if ((source.weights / "v.blk" / settings.depth / "ln1").has_weight()) ++settings.depth;
  return settings;
}

int snapped(double length, int unit) { return std::max(round_half_even(length / unit), 1) * unit; }

Size slice_grid(Size picture, int wanted, int most) {
  const double shape = std::log(static_cast<double>(picture.width) / picture.height);
  Size best;
  double least_error = std::numeric_limits<double>::infinity();
  for (int slices = std::max(wanted - 1, 2); slices <= std::min(wanted + 1, most); ++slices) {
    for (int columns = 1; columns <= slices; ++columns) {
      if (slices % columns != 0) continue;
      const Size grid{columns, slices / columns};
      const double error =
          std::abs(shape - std::log(static_cast<double>(grid.width) / grid.height));
      if (error < least_error) {
        least_error = error;
        best = grid;
      }
    }
  }
  return best;
}

/// torch.arange in float32, as AVX2 computes it: pairs of vectors, each from a rounded start.
std::vector<float> float_range(double start, double step, int count) {
  constexpr int kLanes = 8;
  std::vector<float> values(count);
  for (int i = 0; i < count; ++i) {
    const int lane = i < count / (2 * kLanes) * 2 * kLanes ? i % kLanes : 0;
    values[i] = static_cast<float>(static_cast<float>(start + step * (i - lane)) + step * lane);
  }
  return values;
}

/// The position table's line or column for each of `patches`. The authors compare fractions in
/// float32, and so land one lower than whole numbers would on some exact boundaries.
std::vector<int> buckets_of(int patches, int side) {
  const std::vector<float> boundaries = float_range(1.0 / side, 1.0 / side, side - 1);
  std::vector<int> buckets;
  for (const float place : float_range(0, 1.0F / static_cast<float>(patches), patches))
    buckets.push_back(
        static_cast<int>(std::ranges::upper_bound(boundaries, place) - boundaries.begin()));
  return buckets;
}

/// For each cell, sines and cosines of its column, and then of its line.
Value sinusoids(Graph& graph, const Grids& grids, int64_t width) {
  int longest = 0;
  for (const Size grid : grids) longest = std::max({longest, grid.width, grid.height});
  const int64_t quarter = width / 4;
  const Value table =
      graph.constant(nn::generated(longest, 2 * quarter, [quarter](int64_t coordinate, int64_t i) {
        const double angle =
            static_cast<double>(coordinate) *
            std::pow(10000.0, -static_cast<double>(i % quarter) / static_cast<double>(quarter));
        return i < quarter ? std::sin(angle) : std::cos(angle);
      }));
  return join(std::array{nn::look_up(table, grids, [](Size, Point cell) { return cell.x; }),
                         nn::look_up(table, grids, [](Size, Point cell) { return cell.y; })});
}

class MinicpmV : public VisionFamily {
 public:
  explicit MinicpmV(const Source& source)
      : version_(read_version(source)), tower_(source.weights / "v", read_settings(source)) {
    const nn::Binder resampler = source.weights / "resampler";
    const int64_t width = round_up((resampler / "kv.weight").axis(0), kHeadWidth);
    widen_ = {resampler / "kv", width, tower_.settings.width, Bias::kIfPresent};
    queries_ = (resampler / "query").matrix((resampler / "query").rows_of(width), width);
    query_norm_ = {resampler / "ln_q", width, kEpsilon};
    key_norm_ = {resampler / "ln_kv", width, kEpsilon};
    const auto square = [&](const char* name) {
      return nn::Linear(resampler / "attn" / name, width, width);
    };
    attention_ = {square("q"), square("k"), square("v"), square("out"),
                  static_cast<int>(width / kHeadWidth)};
    last_norm_ = {resampler / "ln_post", width, kEpsilon};
    projection_ = {resampler / "proj", width, Bias::kIfPresent};
    // The sinusoids are computed for each grid, and the queries counted.
    for (const char* table : {"pos_embed", "pos_embed_k"}) (resampler / table).ignore();
    source.settings.ignore("clip.minicpmv_query_num");
    budget_ = {source.tower.integer("max_slice_nums", 1, 256, kUsualSlices), queries_->rows,
               queries_->rows};
  }

  Traits traits() const override {
    return {.width = projection_.outputs(), .placeholder = "<unk>", .limits = budget_.support()};
  }

  void tile(Recipe& recipe, const TokenLimits& limits) const override {
    const Size picture = recipe.picture();
    const int64_t shares =
        ceil_div(picture.area(), Size::square(tower_.settings.image_size).area());
    const int most_slices = budget_.tiles_under(limits);
    const int wanted = static_cast<int>(std::min<int64_t>(shares, most_slices));
    recipe.add(recipe.resize(recipe.original(), fitted(picture), Filter::kBicubic),
               wanted > 1 ? Role::kOverview : Role::kWhole);
    if (wanted <= 1) return;
    const auto [columns, rows] = slice_grid(picture, wanted, most_slices);
    const Size slice =
        fitted({snapped(picture.width, columns) / columns, snapped(picture.height, rows) / rows});
    recipe.add_tiles(recipe.resize(recipe.original(), {slice.width * columns, slice.height * rows},
                                   Filter::kBicubic),
                     slice);
  }

  /// The queries have no place in the picture.
  PieceRows rows_of(const Piece& /*piece*/) const override {
    return {{static_cast<int>(queries_->rows), 1}};
  }

  Value forward(Graph& graph, Pieces pieces) const override {
    const Grids grids = tower_.patches.grids(pieces);
    const int side = tower_.positions.grid.width;
    std::map<int, std::vector<int>> buckets;
    for (const Size grid : grids) {
      for (const int patches : {grid.width, grid.height})
        buckets[patches] = buckets_of(patches, side);
    }
    Value x =
        tower_.patches(graph, pieces) +
        nn::look_up(graph.constant(tower_.positions.table), grids, [&](Size grid, Point cell) {
          return int64_t{buckets[grid.height][cell.y]} * side + buckets[grid.width][cell.x];
        });
    x = key_norm_(widen_(tower_.post_norm(tower_.blocks(x, tower_.sequence(grids)))));
    const Value keys = x + sinusoids(graph, grids, x.columns());
    return projection_(
        last_norm_(attention_(query_norm_(graph.constant(queries_)), keys, x, grids)));
  }

  void lay_out(const Recipe& recipe, PromptLayout& layout) const override {
    const auto add = [&](int piece, std::string_view tag) {
      layout.add_text(fmt::format("<{}>", tag));
      layout.add_piece(piece);
      layout.add_text(fmt::format("</{}>", tag));
    };
    const bool wraps_slices = version_ == kLlama3Version && layout.piece_count() > 1;
    if (version_ != kLlama3Version)
      layout.add_text(fmt::format("<image_id>{}</image_id>", PromptLayout::kNumber));
    add(0, "image");
    if (wraps_slices) layout.add_text("<slice>");
    for (int piece = 1; piece < layout.piece_count(); ++piece) {
      if (piece > 1 && recipe.cutouts()[piece].tile.x == 0) layout.add_text("\n");
      add(piece, wraps_slices ? "image" : "slice");
    }
    if (wraps_slices) layout.add_text("</slice>");
  }

 private:
  /// Whole patches of about the tower's nominal area, in the same shape.
  Size fitted(Size size) const {
    const double ratio = static_cast<double>(size.width) / size.height;
    const double height = std::trunc(tower_.settings.image_size / std::sqrt(ratio));
    return {snapped(std::trunc(height * ratio), tower_.settings.patch),
            snapped(height, tower_.settings.patch)};
  }

  int version_;
  nn::Vit tower_;
  nn::Linear widen_;
  Weight queries_;
  nn::Norm query_norm_;
  nn::Norm key_norm_;
  nn::QueryPooling attention_;
  nn::Norm last_norm_;
  nn::Linear projection_;
  TileBudget budget_;
};

}  // namespace

extern const Entry kMinicpmV = entry<MinicpmV>(
    "minicpm-v", [](const Source& source) { return source.is_projector("resampler"); });

}  // namespace percepta::families

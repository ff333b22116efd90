// MiniCPM-V 2.5 to 4.5 and MiniCPM-o (Yao et al., 2024): SigLIP over an overview and slices of any
// shape, each resampled to a few rows by learned queries.
#include <algorithm>
#include <cmath>

#include "base/numbers.h"
#include "families/parts/minicpm_slices.h"
#include "families/parts/processor.h"
#include "families/parts/token_limits.h"
#include "families/parts/tower_settings.h"
#include "nn/query_pooling.h"

namespace percepta::families::minicpm_v {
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
    const minicpm::Slicer slicer{tower_.settings.image_size, tower_.settings.patch};
    slicer(recipe.picture(), budget_.tiles_under(limits)).cut(recipe, Filter::kBicubic);
  }

  /// The queries have no place in the picture.
  PieceRows rows_of(const Piece& /*piece*/) const override {
    return {{static_cast<int>(queries_->rows), 1}};
  }

  Value forward(Graph& graph, Pieces pieces) const override {
    const Grids grids = tower_.patches.grids(pieces);
    Value x = tower_.patches(graph, pieces) +
              minicpm::nearest_positions(graph, tower_.positions, grids, [](int patches) {
                return minicpm::float_range(0, 1.0F / static_cast<float>(patches), patches);
              });
    x = key_norm_(widen_(tower_.post_norm(tower_.blocks(x, tower_.sequence(grids)))));
    const Value keys = x + sinusoids(graph, grids, x.columns());
    return projection_(
        last_norm_(attention_(query_norm_(graph.constant(queries_)), keys, x, grids)));
  }

  void lay_out(const Recipe& recipe, PromptLayout& layout) const override {
    if (version_ != kLlama3Version) return minicpm::lay_out(recipe, layout, true);
    minicpm::lay_out(recipe, layout, false, minicpm::kOverviewTags, minicpm::kSliceTags);
  }

 private:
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

extern const Entry kEntry = entry<MinicpmV>(
    "minicpm-v", [](const Source& source) { return source.is_projector("resampler"); });

}  // namespace percepta::families::minicpm_v

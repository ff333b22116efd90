// Granite 4 Vision (IBM, 2026): LLaVA-NeXT's tiles through SigLIP, and several windowed Q-Formers.
// Each reads one block's output, and gives the part of a row that one language layer takes.
#include <charconv>
#include <map>

#include "families/parts/any_resolution.h"
#include "families/parts/tower_settings.h"
#include "nn/q_former.h"

namespace percepta::families::granite4_vision {
namespace {

constexpr int kHeadWidth = 64;
constexpr int kAveraged = -1;

struct Windows {
  int queries = 0;  ///< Along a side, as are the next.
  int patches = 0;
};

Windows read_windows(const Source& source, const nn::VitSettings& tower) {
  const Settings& settings = source.is_gguf() ? source.tower : source.settings;
  const std::string key = source.key({"projector.window_side", "downsample_rate"});
  Windows windows;
  if (source.is_gguf()) {
    windows = {settings.count("projector.query_side"), settings.count(key)};
  } else {
    const std::string rate = settings.text(key);
    const size_t slash = std::min(rate.find('/'), rate.size() - 1);
    std::from_chars(rate.data(), rate.data() + slash + 1, windows.queries);
    std::from_chars(rate.data() + slash + 1, rate.data() + rate.size(), windows.patches);
  }
  if (windows.queries <= 0 || windows.patches != int64_t{2} * windows.queries ||
      tower.grid().width % windows.patches != 0)
    settings.reject(key, "the windows must fill the grid, and have half as many queries a side");
  return windows;
}

struct Tap {
  int block;
  /// Which patch of each 2 x 2 starts its query, or `kAveraged`.
  int offset;
  std::string in_checkpoint;
};

/// In the order of the language layers that take them.
std::vector<Tap> read_taps(const Source& source, int depth) {
  std::vector<Tap> taps;
  if (source.is_gguf()) {
    const std::vector<int> blocks = source.tower.integers("feature_layer", 0, depth - 1);
    const std::vector<int> offsets = source.tower.integers("projector.spatial_offsets", -1, 3);
    if (blocks.empty() || offsets.size() != blocks.size())
      source.tower.reject("feature_layer", "it must name a block for each projector");
    for (size_t i = 0; i < blocks.size(); ++i) taps.push_back({blocks[i], offsets[i]});
    return taps;
  }
  const Settings& settings = source.settings;
  if (settings.text("vision_feature_select_strategy") != "full")
    settings.reject("vision_feature_select_strategy", R"(only "full" is implemented)");
  const auto block_of = [&](const std::string& key, std::optional<int> fallback) {
    const int state = settings.integer(key, -depth, depth, fallback);
    if (state == 0) settings.reject(key, "it must be a block's output");
    return state < 0 ? depth + state : state - 1;
  };
  std::multimap<int, Tap> by_layer;
  for (const std::string& index : settings.keys("deepstack_layer_map")) {
    const std::string pair = "deepstack_layer_map." + index;
    by_layer.insert({settings.integer(pair + ".1", 0, Settings::kMaxCount),
                     {block_of(pair + ".0", {}), kAveraged, "layerwise_projectors." + index}});
  }
  const std::vector<int> layers =
      settings.has("spatial_target_layers")
          ? settings.integers("spatial_target_layers", 0, Settings::kMaxCount)
          : std::vector{12, 15, 18, 21};
  if (layers.size() != 4) settings.reject("spatial_target_layers", "it must name four layers");
  for (int offset = 0; offset < 4; ++offset) {
    by_layer.insert({layers[offset],
                     {block_of("spatial_vision_layer", -1), offset,
                      fmt::format("spatial_projectors.{}", offset)}});
  }
  for (const auto& [layer, tap] : by_layer) taps.push_back(tap);
  return taps;
}

class Projector {
 public:
  Projector(const nn::Binder& module, int width, int64_t outputs, Windows windows, int offset)
      : windows_(windows),
        offset_(offset),
        norm_(module / "norm", width, 1e-6F),
        queries_((module / "query").matrix(Size::square(windows.queries).area(), width)),
        positions_((module / Name{"img_pos", "image_positions"})
                       .matrix(Size::square(windows.patches).area(), width)),
        query_norm_(module / Name{"post_norm", "qformer.layernorm"}, width,
                    nn::QFormerLayer::kEpsilon),
        layer_(module / Name{"", "qformer.encoder.layer.0"}, width, width, width / kHeadWidth),
        out_(module / Name{"linear", "out_linear"}, outputs, width) {}

  Value operator()(Value x, const Grids& grids) const {
    Graph& graph = *x.graph;
    x = norm_(x);
    const Value halved = offset_ == kAveraged
                             ? nn::average_pool(x, grids, grids / 2)
                             : slice(nn::merge(x, grids, 2), offset_ * x.columns(), x.columns());
    const nn::AttentionWindows of_queries(grids / 2, windows_.queries);
    const size_t windows = of_queries.segments->size();
    const Value queries = query_norm_(gather(halved, of_queries.rows) +
                                      nn::repeat(graph.constant(queries_), windows));
    const Value memory = gather(x, nn::AttentionWindows(grids, windows_.patches).rows) +
                         nn::repeat(graph.constant(positions_), windows);
    return out_(gather(layer_(queries, memory, static_cast<int64_t>(windows)), of_queries.places));
  }

 private:
  Windows windows_;
  int offset_;
  nn::Norm norm_;
  Weight queries_;
  Weight positions_;
  nn::Norm query_norm_;
  nn::QFormerLayer layer_;
  nn::Linear out_;
};

class Granite4Vision : public VisionFamily {
 public:
  explicit Granite4Vision(const Source& source)
      : tower_(source.weights / Name{"v", "vision_tower.vision_model"},
               read_vit(source, siglip_defaults())),
        windows_(read_windows(source, tower_.settings)),
        taps_(read_taps(source, tower_.settings.depth)),
        tiler_(source, tower_.settings, grid(), AnyResolution::Order::kWidthFirst) {
    const int width = tower_.settings.width;
    if (width % kHeadWidth != 0) {
      source.tower.reject(source.key({"embedding_length", "hidden_size"}),
                          "the projectors' heads must divide it");
    }
    source.tower.ignore("preproc_image_size");  // It repeats the image size.
    const nn::Binder newline = source.weights / Name{"v.image_newline", "image_newline"};
    outputs_ = newline.axis(-1);
    newline_ = nn::side_by_side(std::vector(taps_.size(), newline.vector(outputs_)));
    for (const Tap& tap : taps_) {
      const Name name{fmt::format("v.proj_blk.{}", projectors_.size()), tap.in_checkpoint};
      projectors_.emplace_back(source.weights / name, width, outputs_, windows_, tap.offset);
    }
  }

  Traits traits() const override {
    return {.width = outputs_ * std::ssize(taps_),
            .placeholder = "<image>",
            .deepstack = static_cast<int>(taps_.size()) - 1,
            .limits = tiler_.support()};
  }

  void tile(Recipe& recipe, const TokenLimits& limits) const override {
    tiler_.tile(recipe, limits);
  }
  PieceRows rows_of(const Piece& /*piece*/) const override { return {grid()}; }

  Value forward(Graph& graph, Pieces pieces) const override {
    const Grids grids = tower_.patches.grids(pieces);
    const nn::Sequence sequence = tower_.sequence(grids);
    std::vector<Value> parts(taps_.size());
    Value x = tower_.embed(graph, pieces);
    for (int block = 0; block < tower_.settings.depth; ++block) {
      x = tower_.blocks[block](x, sequence);
      for (size_t i = 0; i < taps_.size(); ++i) {
        if (taps_[i].block == block) parts[i] = projectors_[i](x, grids);
      }
    }
    return join(parts);
  }

  Weight separators() const override { return newline_; }
  void lay_out(const Recipe& recipe, PromptLayout& layout) const override {
    AnyResolution::lay_out(recipe, layout);
  }

  void export_to(Export& gguf) const override {
    gguf.begin("granite4_vision", tower_.settings);
    gguf.set("preproc_image_size", tower_.settings.image_size);
    gguf.set("projector.query_side", windows_.queries);
    gguf.set("projector.window_side", windows_.patches);
    std::vector<int> blocks;
    std::vector<int> offsets;
    for (const Tap& tap : taps_) {
      blocks.push_back(tap.block);
      offsets.push_back(tap.offset);
    }
    gguf.set("feature_layer", blocks);
    gguf.set("projector.spatial_offsets", offsets);
    tiler_.export_to(gguf);
  }

 private:
  Size grid() const { return tower_.settings.grid() / 2; }

  nn::Vit tower_;
  Windows windows_;
  std::vector<Tap> taps_;
  AnyResolution tiler_;
  int64_t outputs_ = 0;
  Weight newline_;
  std::vector<Projector> projectors_;
};

}  // namespace

extern const Entry kEntry = entry<Granite4Vision>(
    "granite4-vision",
    [](const Source& source) { return source.declares("granite4_vision", "granite4_vision"); },
    {.text_after = "\n"});

}  // namespace percepta::families::granite4_vision

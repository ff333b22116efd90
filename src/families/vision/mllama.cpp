// Llama 3.2 Vision (Meta, 2024): up to four tiles in one sequence, through local and then global
// blocks, with some local states beside the result. The rows are for cross-attention.
//
// The reference always computes all the tiles and pads each to a multiple of 8 tokens. Its mask
// keeps only such filler from seeing other filler, so here the real tokens come first and see all,
// and the filler follows and sees the real ones: two segments, and no mask.
#include <algorithm>
#include <cmath>

#include "base/numbers.h"
#include "families/parts/processor.h"
#include "families/parts/tower_settings.h"
#include "media/sizing.h"

namespace percepta::families::mllama {
namespace {

nn::VitSettings read_settings(const Source& source) {
  const nn::TransformerSettings blocks{.width = 1280,
                                       .heads = 16,
                                       .depth = 32,
                                       .epsilon = 1e-5F,
                                       .attention_bias = Bias::kIfPresent};
  const nn::VitSettings settings =
      read_vit(source, {blocks, 448, 14, kClipStatistics, Bias::kIfPresent},
               {.heads = "attention_heads", .epsilon = "norm_eps"});
  if (settings.image_size % settings.patch != 0)
    source.tower.reject("image_size", "it must be whole patches");
  return settings;
}

nn::Blocks bind_blocks(const nn::Binder& layers, nn::TransformerSettings settings, int depth) {
  settings.depth = depth;
  const nn::BlockNames in_checkpoint{.norm1 = "input_layernorm",
                                     .q = "self_attn.q_proj",
                                     .k = "self_attn.k_proj",
                                     .v = "self_attn.v_proj",
                                     .out = "self_attn.o_proj",
                                     .norm2 = "post_attention_layernorm",
                                     .up = "mlp.fc1",
                                     .down = "mlp.fc2"};
  const nn::BlockNames in_language_model{
      .norm1 = "attn_norm", .out = "attn_output", .norm2 = "ffn_norm"};
  return {layers, settings, in_checkpoint,
          (layers / "0.attn_norm").has_weight() ? in_language_model : nn::BlockNames{}};
}

Weight factor_of(const Weight& gate) {
  return nn::mapped(gate, [](float raw) { return std::tanh(raw); });
}

Weight rest_of(const Weight& factor) {
  return nn::mapped(factor, [](float share) { return 1 - share; });
}

/// A GGUF holds the factor itself.
Weight bind_gate(const nn::Binder& gate) {
  return gate.is_gguf() ? gate.vector(1) : factor_of(gate.vector(1));
}

/// The grids of tiles, in the order of the tables' rows, which start at 1.
std::vector<Size> all_grids(int most_tiles) {
  std::vector<Size> grids;
  for (int rows = 1; rows <= most_tiles; ++rows) {
    for (int columns = 1; columns * rows <= most_tiles; ++columns) grids.push_back({columns, rows});
  }
  return grids;
}

class Mllama : public VisionFamily {
 public:
  explicit Mllama(const Source& source)
      : settings_(read_settings(source)),
        filter_(read_filter(source, Filter::kBilinear)),
        most_tiles_(source.tower.integer("max_num_tiles", 1, 16, 4)),
        grids_(all_grids(most_tiles_)),
        kept_(source.tower.integers("intermediate_layers_indices", 0, settings_.depth - 1)) {
    const nn::Binder tower = source.weights / Name{"v", "vision_model"};
    const int64_t width = settings_.width;
    bind_embeddings(tower);
    pre_norm_ = {tower / Name{"pre_ln", "layernorm_pre"}, width, nn::kTorchEpsilon};
    local_ = bind_blocks(tower / Name{"blk", "transformer.layers"}, settings_, settings_.depth);
    post_norm_ = {tower / Name{"post_ln", "layernorm_post"}, width, nn::kTorchEpsilon};
    const nn::Binder global = tower / Name{"global.blk", "global_transformer.layers"};
    global_ = bind_blocks(
        global, settings_,
        source.tower.integer(source.key({"global.block_count", "num_global_layers"}), 0, 1024, 8));
    for (int index = 0; index < std::ssize(global_); ++index) {
      global_[index].scale_branches(bind_gate(global / index / Name{"attn_gate", "gate_attn"}),
                                    bind_gate(global / index / Name{"ffn_gate", "gate_ffn"}));
    }
    // The reference interleaves the kept states; here they lie side by side.
    const int64_t kept = std::ssize(kept_);
    projection_ = {source.weights / Name{"mm.0", "multi_modal_projector"}, width * (1 + kept)};
    projection_.affine.weight = nn::with_columns(
        projection_.affine.weight, width * (1 + kept),
        [=](int64_t c) { return c < width ? c : width + c % width * kept + c / width - 1; });
  }

  Traits traits() const override {
    return {.width = projection_.outputs(), .placeholder = "<|image|>", .cross_attention = true};
  }

  void tile(Recipe& recipe, const TokenLimits& /*limits*/) const override {
    const int tile = settings_.image_size;
    const Size grid = media::tightest_grid<double>(recipe.picture(), tile, grids_);
    recipe.add_joined_tiles(fit_on_tiles(recipe, grid, tile, filter_), tile);
  }

  /// The used tiles' class tokens, the patches of the whole canvas, and the unused tiles.
  PieceRows rows_of(const Piece& piece) const override {
    const int64_t used = tiles_of(piece).area();
    return {piece.size / settings_.patch, used, (most_tiles_ - used) * tile_tokens()};
  }

  Value forward(Graph& graph, Pieces pieces) const override {
    const Value patches = patches_(graph, pieces);
    std::vector<Value> results;
    graph::Range rows;
    for (const Piece& piece : pieces) {
      rows = {rows.end(), (piece.size / settings_.patch).area()};
      results.push_back(encode(nn::some_rows(patches, rows), piece));
    }
    return nn::stack(results);
  }

  void lay_out(const Recipe& recipe, PromptLayout& layout) const override {
    const int side = settings_.grid().width;
    const Size tiles = recipe.tiles();
    for (int tile = 0; tile < tiles.area(); ++tile) {
      layout.add({0, tile, 1});
      for (int line = 0; line < side; ++line)
        layout.add_cells(0, {tile % tiles.width * side, tile / tiles.width * side + line}, side);
    }
    const PieceRows rows = layout.pieces()[0];
    layout.begin_padding();
    layout.add({0, rows.count() - rows.after, rows.after});
  }

  void export_to(Export& gguf) const override {
    gguf.use_architecture("mllama");
    gguf.begin("", settings_);
    gguf.set("global.block_count", static_cast<int>(global_.size()));
    gguf.set("max_num_tiles", most_tiles_);
    gguf.set("intermediate_layers_indices", kept_);
    gguf.edit("gate", [](Export::Tensor& gate) { gate.values = factor_of(gate.values); });
    gguf.put("v.position_embd.gate", {{1}, rest_of(gguf.at("v.tile_position_embd.gate").values)});
  }

 private:
  /// Index 0 is a tile's class token, and one past its patches is padding.
  struct Token {
    int tile;
    int index;
  };

  int tile_tokens() const { return static_cast<int>(settings_.grid().area()) + 1; }
  Size tiles_of(const Piece& piece) const { return piece.size / settings_.image_size; }

  void bind_embeddings(const nn::Binder& tower) {
    const int64_t width = settings_.width;
    const auto gated_table = [&](const nn::Binder& table, const nn::Binder& gate,
                                 int64_t rows_a_tile) {
      const Weight rows =
          table.tensor({std::ssize(grids_) + 1, most_tiles_ * rows_a_tile * width}, width);
      return nn::combined(rows, bind_gate(gate), std::multiplies());
    };
    const auto tile_table = [&](const std::string& when) {
      const nn::Binder layer =
          tower / Name{when + "_tile_position_embd", when + "_tile_positional_embedding"};
      return gated_table(layer / Name{"weight", "embedding.weight"}, layer / "gate", 1);
    };
    patches_ = nn::bind_patches(tower / Name{"patch_embd", "patch_embedding"}, settings_);
    class_token_ = (tower / Name{"class_embd", "class_embedding"}).vector(width);
    before_tiles_ = tile_table("pre");
    after_tiles_ = tile_table("post");
    const nn::Binder both = tower / Name{"", "gated_positional_embedding"};
    const nn::Binder gate = both / Name{"tile_position_embd.gate", "gate"};
    tile_positions_ = gated_table(both / Name{"tile_position_embd", "tile_embedding"} / "weight",
                                  gate, tile_tokens());
    positions_ = nn::combined(
        (both / Name{"position_embd.weight", "embedding"}).matrix(tile_tokens(), width),
        tower.is_gguf() ? (tower / "position_embd.gate").vector(1) : rest_of(bind_gate(gate)),
        std::multiplies());
  }

  /// In the order of `rows_of`, and then the padding.
  std::vector<Token> tokens_of(Size tiles) const {
    const int side = settings_.grid().width;
    std::vector<Token> tokens;
    tokens.reserve(most_tiles_ * round_up(tile_tokens(), 8));
    for (int tile = 0; tile < tiles.area(); ++tile) tokens.push_back({tile, 0});
    for (int y = 0; y < tiles.height * side; ++y) {
      for (int x = 0; x < tiles.width * side; ++x)
        tokens.push_back({y / side * tiles.width + x / side, 1 + y % side * side + x % side});
    }
    for (int tile = static_cast<int>(tiles.area()); tile < most_tiles_; ++tile) {
      for (int index = 0; index < tile_tokens(); ++index) tokens.push_back({tile, index});
    }
    for (int tile = 0; tile < most_tiles_; ++tile) {
      tokens.insert(tokens.end(), round_up(tile_tokens(), 8) - tile_tokens(),
                    {tile, tile_tokens()});
    }
    return tokens;
  }

  Value encode(Value patches, const Piece& piece) const {
    Graph& graph = *patches.graph;
    const Size tiles = tiles_of(piece);
    const std::vector<Token> padded = tokens_of(tiles);
    const std::span tokens = std::span(padded).first(int64_t{most_tiles_} * tile_tokens());
    const auto pick = [](std::initializer_list<Value> sources, std::span<const Token> of_tokens,
                         auto row_of) {
      std::vector<int32_t> rows;
      for (const Token token : of_tokens) rows.push_back(row_of(token));
      return gather(std::span(sources), std::move(rows));
    };
    const auto of_this_grid = [&](const Weight& table, int64_t rows_a_tile) {
      const int64_t number = std::ranges::find(grids_, tiles) - grids_.begin() + 1;
      return graph.constant(
          nn::rows_of(table, {number * most_tiles_ * rows_a_tile, most_tiles_ * rows_a_tile}));
    };
    // An unused tile is all zeros, and so are its embedded patches.
    const Value zero = graph.constant(nn::filled(1, settings_.width, 0));
    Value x = pick({zero, graph.constant(class_token_), patches}, tokens,
                   [&, next = 2](Token token) mutable {
                     return token.index == 0 ? 1 : token.tile < tiles.area() ? next++ : 0;
                   });
    x = x + pick({zero, of_this_grid(before_tiles_, 1)}, tokens,
                 [](Token token) { return token.index == 0 ? 0 : 1 + token.tile; });
    x = x + pick({graph.constant(positions_)}, tokens, [](Token token) { return token.index; });
    x = x + pick({of_this_grid(tile_positions_, tile_tokens())}, tokens,
                 [&](Token token) { return token.tile * tile_tokens() + token.index; });
    const Grids unpadded_length{{static_cast<int>(tokens.size()), 1}};
    x = nn::with_lengths(pre_norm_(x), unpadded_length, {{static_cast<int>(padded.size()), 1}});

    const graph::Range real{0, tiles.area() * tile_tokens()};
    std::vector<graph::Segment> segments{{real, {0, x.rows()}}};
    if (real.size < x.rows()) segments.push_back({{real.size, x.rows() - real.size}, real});
    const nn::Sequence sequence{std::make_shared<const std::vector<graph::Segment>>(segments)};
    std::vector<Value> features(1 + kept_.size());
    for (int index = 0; index < std::ssize(local_); ++index) {
      // Meta keeps a block's input. transformers 5 keeps its output, which the model never saw.
      for (size_t k = 0; k < kept_.size(); ++k) {
        if (kept_[k] == index) features[1 + k] = x;
      }
      x = local_[index](x, sequence);
    }
    x = post_norm_(x) +
        pick({of_this_grid(after_tiles_, 1)}, padded, [](Token token) { return token.tile; });
    features[0] = global_(x, sequence);
    return nn::some_rows(projection_(join(features)), {0, std::ssize(tokens)});
  }

  nn::VitSettings settings_;
  Filter filter_;
  int most_tiles_;
  std::vector<Size> grids_;
  std::vector<int> kept_;
  nn::PatchEmbedding patches_;
  Weight class_token_;
  Weight before_tiles_;
  Weight positions_;
  Weight tile_positions_;
  nn::Norm pre_norm_;
  nn::Blocks local_;
  nn::Norm post_norm_;
  Weight after_tiles_;
  nn::Blocks global_;
  nn::Linear projection_;
};

}  // namespace

extern const Entry kEntry =
    entry<Mllama>("mllama", [](const Source& source) { return source.type == "mllama"; });

}  // namespace percepta::families::mllama

// dots3-note (2026): Qwen2-VL's pattern, with mixtures of experts in the later blocks.
#include "families/parts/qwen_vl.h"

namespace percepta::families::dots3_note {
namespace {

struct Projection {
  const char* in_gguf;
  const char* in_checkpoint;
  graph::Affine graph::Experts::Expert::* member;
};
constexpr std::array<Projection, 3> kProjections{
    {{"ffn_gate_exps", "fc1", &graph::Experts::Expert::gate},
     {"ffn_up_exps", "fc3", &graph::Experts::Expert::up},
     {"ffn_down_exps", "fc2", &graph::Experts::Expert::down}}};

nn::VitSettings read_settings(const Source& source) {
  const Settings& tower = source.tower;
  const nn::TransformerSettings blocks{.width = 1536,
                                       .heads = 24,
                                       .depth = 42,
                                       .epsilon = 1e-5F,
                                       .activation = Activation::kSilu,
                                       .norm = NormKind::kRms,
                                       .gated = true,
                                       .qk_norm = nn::QkNorm::kEachHead,
                                       .attention_bias = Bias::kIfPresent,
                                       .mlp_bias = Bias::kIfPresent};
  // The authors' words, or else transformers'.
  TowerKeys keys{.epsilon = "rms_norm_eps"};
  if (tower.has("embed_dim")) keys.width = "embed_dim";
  if (tower.has("num_heads")) keys.heads = "num_heads";
  for (const char* key : {"router_scale", "router_scaling_factor"}) require_reals(tower, key, {1});
  require_text(tower, "router_scoring_func", "sigmoid");
  require_flag(tower, "pre_pixel_shuffle", true);
  tower.ignore("expert_count_per_layer");  // The routers tell.
  return read_vit(source, {blocks, kAnySize, 14, kClipStatistics}, keys);
}

int read_chosen(const Settings& tower) {
  const double in_authors_words = std::clamp(tower.real("capacity_factor", 2), 1.0, 256.0);
  return tower.count("expert_used_count",
                     tower.count("num_experts_per_tok", static_cast<int>(in_authors_words)));
}

class SparseMlp {
 public:
  static nn::Binder router_of(const nn::Binder& block) {
    return block / Name{"ffn_gate_inp.weight", "mlp.gate_weight"};
  }

  SparseMlp(const nn::Binder& block, const nn::TransformerSettings& settings, int chosen) {
    const int64_t width = settings.width;
    const int64_t count = std::min<int64_t>(router_of(block).rows_of(width), 1024);
    // Its rounding would change the choice.
    router_ = {router_of(block).matrix(count, width), nullptr, true};
    route_ = {static_cast<int>(std::min<int64_t>(chosen, count)),
              (block / Name{"exp_probs_b.weight", "mlp.router_bias"}).vector(count)};
    graph::Experts experts{std::vector<graph::Experts::Expert>(count), settings.activation,
                           nn::filled(width, 1, 1)};
    const int64_t inner = (block / Name{"ffn_down_exps", "mlp.experts.0.fc2"} / "weight").axis(-1);
    for (const auto& [in_gguf, in_checkpoint, member] : kProjections) {
      const bool is_down = member == &graph::Experts::Expert::down;
      const int64_t rows = is_down ? width : inner;
      const int64_t columns = is_down ? inner : width;
      const Weight all = block.is_gguf()
                             ? (block / in_gguf / "weight")
                                   .tensor({count, rows, columns}, columns, nn::Use::kProduct)
                             : nullptr;
      for (int64_t i = 0; i < count; ++i) {
        const Name name{fmt::format("{}.{}", in_gguf, i),
                        fmt::format("mlp.experts.{}.{}", i, in_checkpoint)};
        (experts.members[i].*member).weight = all != nullptr
                                                  ? nn::rows_of(all, {i * rows, rows})
                                                  : (block / name / "weight").matrix(rows, columns);
      }
    }
    experts_ = std::make_shared<const graph::Experts>(std::move(experts));
  }

  int count() const { return static_cast<int>(experts_->members.size()); }

  Value operator()(Value x) const {
    return mix(x, route(activate(linear(x, router_), Activation::kSigmoid), route_),
               {experts_, route_.chosen});
  }

  /// A GGUF has one tensor for all the experts.
  void export_to(Export& gguf, size_t block) const {
    for (const auto& [in_gguf, in_checkpoint, member] : kProjections) {
      std::vector<Weight> parts;
      for (const graph::Experts::Expert& expert : experts_->members) {
        gguf.erase(fmt::format("v.blk.{}.{}.{}.weight", block, in_gguf, parts.size()));
        parts.push_back((expert.*member).weight);
      }
      gguf.put(
          fmt::format("v.blk.{}.{}.weight", block, in_gguf),
          {{count(), parts[0]->rows, parts[0]->columns}, nn::stacked(parts), nn::Use::kProduct});
    }
  }

 private:
  graph::Affine router_;
  graph::Route route_;
  std::shared_ptr<const graph::Experts> experts_;
};

struct Block {
  nn::Norm norm1;
  nn::SelfAttention attention;
  nn::Norm norm2;
  nn::Mlp dense;
  std::optional<SparseMlp> sparse;
};

class Dots3Note : public VisionFamily {
 public:
  /// The authors' processor file has a section for each tower.
  explicit Dots3Note(const Source& source)
      : Dots3Note(source.processor().has("vision_config")
                      ? source.with_processor(source.processor().section("vision_config"))
                      : source,
                  source.weights / Name{"v", "vision_encoder"}) {}

  Traits traits() const override {
    return {.width = merger_.mlp.outputs(),
            .placeholder = "<|imgpad|>",
            .markers = {"<|img|>", "<|endofimg|>"},
            .limits = AreaRule::kSupport};
  }

  void tile(Recipe& recipe, const TokenLimits& limits) const override {
    cells_.stretch(recipe, area_rule_(recipe.picture(), limits));
  }
  PieceRows rows_of(const Piece& piece) const override { return cells_.rows_of(piece); }

  Value forward(Graph& graph, Pieces pieces) const override {
    const Grids grids = patches_.grids(pieces);
    const nn::Sequence sequence = settings_.sequence(grids);
    Value x = pre_norm_(patches_(graph, pieces));
    for (const auto& [norm1, attention, norm2, dense, sparse] : blocks_) {
      x = x + attention(norm1(x), sequence);
      x = x + (sparse ? (*sparse)(norm2(x)) : dense(norm2(x)));
    }
    return merger_(post_norm_(x), grids);
  }

  void export_to(Export& gguf) const override {
    gguf.begin("dots3note_v", settings_, cells_.side);
    gguf.set("spatial_merge_size", cells_.merge);
    area_rule_.export_to(gguf);
    std::vector<int> counts;
    for (const Block& block : blocks_) {
      if (block.sparse) block.sparse->export_to(gguf, counts.size());
      counts.push_back(block.sparse ? block.sparse->count() : 0);
    }
    gguf.set("expert_count_per_layer", counts);
    gguf.set("expert_used_count", chosen_);
  }

 private:
  Dots3Note(const Source& source, const nn::Binder& tower)
      : settings_(read_settings(source)),
        chosen_(read_chosen(source.tower)),
        cells_(source, settings_, Filter::kBicubic),
        area_rule_(source, cells_.side, {4, 1280}),
        patches_(nn::bind_patches(tower / Name{"patch_embd", "patch_embed.proj"}, settings_)) {
    settings_.rotary = read_rotary(source, settings_);
    const auto rms = [&](const nn::Binder& layer) {
      return nn::rms_norm(layer, settings_.width, settings_.epsilon);
    };
    pre_norm_ = rms(tower / Name{"pre_ln", "patch_embed.norm"});
    nn::BlockNames names = qwen_block_names();
    names.gate = "mlp.fc1";
    names.up = "mlp.fc3";
    names.down = "mlp.fc2";
    const nn::BlockNames in_gguf;
    for (int index = 0; index < settings_.depth; ++index) {
      const nn::BlockBinder parts{tower / Name{"blk", "blocks"} / index, names, in_gguf};
      Block& block = blocks_.emplace_back(Block{rms(parts.block / Name{"ln1", "norm_1"}),
                                                {parts, settings_},
                                                rms(parts.block / Name{"ln2", "norm_2"})});
      if (SparseMlp::router_of(parts.block).exists()) {
        block.sparse.emplace(parts.block, settings_, chosen_);
      } else {
        block.dense = nn::bind_mlp(parts, settings_);
      }
    }
    post_norm_ = rms(source.weights / Name{"mm.post_norm", "vision_encoder.post_trunk_norm"});
    const nn::Binder adapter = source.weights / Name{"mm", "vision_encoder.adapter"};
    merger_ = {{adapter / Name{"input_norm", "ln_q"}, settings_.width, 1e-6F},
               nn::Mlp::plain(adapter / Name{"0", "mlp.0"}, adapter / Name{"2", "mlp.2"},
                              cells_.merged_width),
               cells_.merge};
  }

  nn::VitSettings settings_;
  int chosen_;
  Cells cells_;
  AreaRule area_rule_;
  nn::PatchEmbedding patches_;
  nn::Norm pre_norm_;
  std::vector<Block> blocks_;
  nn::Norm post_norm_;
  QwenMerger merger_;
};

}  // namespace

extern const Entry kEntry = entry<Dots3Note>("dots3-note", [](const Source& source) {
  return source.declares("dots3note_v", "dots3_note");
});

}  // namespace percepta::families::dots3_note

// MiniMax-M3 (MiniMax, 2026): CLIP's blocks over Qwen2-VL's patches, with rotary positions on three
// axes. Two layers act on each patch, and two more on each cell.
#include "families/parts/qwen_vl.h"

namespace percepta::families::minimax_m3 {
namespace {

constexpr int64_t pairs_of_an_axis(int64_t head_width) { return head_width / 6; }

/// A picture's time is 0, so its pairs do not turn, nor do the channels after the last axis. The
/// graph takes both after the turning pairs of each half. `channel` finds one of a stored pair.
template <class Channel>
int64_t in_two_halves(int64_t i, int64_t head_width, const Channel& channel) {
  const int64_t turning = pairs_of_an_axis(head_width);
  const int64_t quarter = head_width / 4;
  const int64_t member = i / (2 * quarter);
  const int64_t half = i / quarter % 2;
  const int64_t pair = i % quarter;
  if (pair < turning) return channel(1 + half, pair, member);
  const int64_t still = half * (quarter - turning) + pair - turning;
  return still < turning ? channel(0, still, member) : 4 * turning + 2 * still + member;
}

int64_t in_checkpoint(int64_t i, int64_t head_width) {
  return in_two_halves(i, head_width, [=](int64_t axis, int64_t pair, int64_t member) {
    return (3 * member + axis) * pairs_of_an_axis(head_width) + pair;
  });
}

int64_t in_gguf(int64_t i, int64_t head_width) {
  return in_two_halves(i, head_width, [=](int64_t axis, int64_t pair, int64_t member) {
    return (2 * axis + member) * pairs_of_an_axis(head_width) + pair;
  });
}

nn::VitSettings read_settings(const Source& source) {
  nn::VitSettings settings = read_vit(
      source, {{1280, 16, 32, nn::kTorchEpsilon}, kAnySize, 14, kClipStatistics, Bias::kIfPresent});
  require_text(source.tower, "rope_mode", "3d");
  settings.head_order = source.is_gguf() ? in_gguf : in_checkpoint;
  return settings;
}

const char* merge_key(const Source& source) {
  return source.tower.has("img_token_compression_config")
             ? "img_token_compression_config.spatial_merge_size"
             : "spatial_merge_size";
}

class MinimaxM3 : public VisionFamily {
 public:
  explicit MinimaxM3(const Source& source)
      : settings_(read_settings(source)),
        cells_(source, settings_, Filter::kBicubic, merge_key(source)),
        area_rule_(AreaRule::in_pixels(source, cells_.side,
                                       {Size::square(56).area(), Size::square(672).area()})) {
    nn::RotarySettings rotary = read_rotary(source, settings_);
    rotary.turning = static_cast<int>(pairs_of_an_axis(settings_.head_width()));
    if (rotary.turning == 0) {
      source.tower.reject(source.key({"attention.head_count", "num_attention_heads"}),
                          "heads this narrow cannot take rotary positions on three axes");
    }
    const nn::VitNames names;
    const nn::Binder tower = source.weights / Name{"v", "vision_tower.vision_model"};
    patches_ = {tower / Name{"patch_embd", names.patches}, settings_};
    pre_norm_ = {tower / Name{"pre_ln", names.pre_norm}, settings_.width, settings_.epsilon};
    tower_ = {{tower / Name{"blk", names.layers}, settings_, names.block}, rotary};
    const Activation activation =
        read_activation(source.settings, "projector_hidden_act", Activation::kGelu);
    const nn::Binder first = source.weights / Name{"mm", "multi_modal_projector"};
    of_patches_ = nn::Mlp::plain(first / Name{"1", "linear_1"}, first / Name{"2", "linear_2"},
                                 settings_.width, activation);
    const nn::Binder second = source.weights / Name{"mm.merger", "patch_merge_mlp"};
    of_cells_ = nn::Mlp::plain(second / Name{"fc1", "linear_1"}, second / Name{"fc2", "linear_2"},
                               of_patches_.outputs() * cells_.merge * cells_.merge, activation);
  }

  Traits traits() const override {
    return {.width = of_cells_.outputs(),
            .placeholder = "]<]image[>[",
            .markers = {"]<]start of image[>[", "]<]end of image[>["},
            .limits = AreaRule::kSupport};
  }

  void tile(Recipe& recipe, const TokenLimits& limits) const override {
    recipe.resize_like(media::ResizeLibrary::kTorchvision);
    cells_.stretch(recipe, area_rule_(recipe.picture(), limits));
  }
  PieceRows rows_of(const Piece& piece) const override { return cells_.rows_of(piece); }

  Value forward(Graph& graph, Pieces pieces) const override {
    const Grids grids = patches_.grids(pieces);
    const Value x = of_patches_(tower_(pre_norm_(patches_(graph, pieces)), grids));
    return of_cells_(nn::merge(x, grids, cells_.merge));
  }

  void export_to(Export& gguf) const override {
    constexpr int kNominalSize = 2016;
    gguf.begin("minimax_m3", settings_, kNominalSize);
    gguf.set("spatial_merge_size", cells_.merge);
    gguf.split_frames(settings_.patch);
    gguf.reorder_heads(settings_, in_gguf);
  }

 private:
  nn::VitSettings settings_;
  Cells cells_;
  AreaRule area_rule_;
  nn::TwoFramePatches patches_;
  nn::Norm pre_norm_;
  nn::RotaryTower tower_;
  nn::Mlp of_patches_;
  nn::Mlp of_cells_;
};

}  // namespace

extern const Entry kEntry = entry<MinimaxM3>(
    "minimax-m3",
    [](const Source& source) { return source.declares("minimax_m3", "minimax_m3_vl"); },
    {.most_rows = 576});

}  // namespace percepta::families::minimax_m3

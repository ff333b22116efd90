#include "families/parts/fast_conformer.h"

#include <algorithm>
#include <cmath>

#include "base/numbers.h"
#include "nn/conformer.h"

namespace percepta::families {
namespace {

using nn::Binder;
using nn::Convolution;

constexpr int kShrink = 8;
/// There are no windows, so the time grows with the square of the length.
constexpr int kMostMinutes = 20;

/// Three strided convolutions over the spectrogram as a picture.
class Subsampling {
 public:
  Subsampling(const Binder& tower, int bins, int64_t width, float scale) : bins_(bins) {
    const Binder layers = tower / Name{"conv1d", "subsampling.layers"};
    first_ = Convolution::dense(layers / 0, 1, {3, 3}, 2, Bias::kRequired);
    const int64_t channels = first_.outputs();
    for (const int index : {2, 5}) {
      stages_.push_back(
          {Convolution::depthwise(layers / index, channels, {3, 3}, 2, Bias::kRequired),
           {layers / (index + 1), channels, channels}});
    }
    flatten_ = nn::Linear(tower / Name{"pre_encode.out", "subsampling.linear"}, width,
                          channels * ceil_div(bins, kShrink))
                   .for_channels_last(channels);
    if (scale != 1) flatten_ = flatten_.times(nn::filled(1, 1, scale));
  }

  /// The first maps are 64 times as large as the spectrogram, so a chunk is done at a time. Each
  /// starts one row early, for that row's output depends on the padding.
  Value operator()(Value frames, const Grids& lengths, const Grids& valid,
                   const Grids& positions) const {
    constexpr int64_t kChunk = 1024;
    std::vector<Value> parts;
    int64_t origin = 0;
    for (const Size length : lengths) {
      for (int64_t first = 0; first < length.width; first += kChunk) {
        const int64_t lead = first > 0 ? 1 : 0;
        const Value rows = shrink(
            nn::some_rows(frames, {origin + first - lead * kShrink,
                                   std::min(kChunk, length.width - first) + lead * kShrink}));
        parts.push_back(nn::some_rows(rows, {lead, rows.rows() - lead}));
      }
      origin += length.width;
    }
    return flatten_(nn::with_lengths(nn::stack(parts), valid, positions));
  }

 private:
  struct Stage {
    Convolution depthwise;
    nn::Linear pointwise;
  };

  Value shrink(Value frames) const {
    nn::Maps x = first_({reshape(frames, 1), {{bins_, static_cast<int>(frames.rows())}}});
    x.values = activate(x.values, Activation::kRelu);
    for (const auto& [depthwise, pointwise] : stages_) {
      x = depthwise(x);
      x.values = activate(pointwise(x.values), Activation::kRelu);
    }
    return reshape(x.values, x.sizes[0].width * x.values.columns());
  }

  int bins_;
  Convolution first_;
  std::vector<Stage> stages_;
  nn::Linear flatten_;
};

/// A row for each distance from 1 − length to length − 1.
Weight sinusoids_of_distances(int64_t length, int64_t width) {
  std::vector<double> frequencies(width);
  for (int64_t i = 0; i < width; ++i)
    frequencies[i] =
        std::pow(10000.0, -static_cast<double>(i - i % 2) / static_cast<double>(width));
  return nn::generated(2 * length - 1, width, [=](int64_t row, int64_t i) {
    const double angle = static_cast<double>(row - length + 1) * frequencies[i];
    return i % 2 == 0 ? std::sin(angle) : std::cos(angle);
  });
}

nn::ConformerNames block_names() {
  nn::BlockNames attention = nn::llama_block_names();
  attention.norm1 = "norm_self_att";
  attention.norm2 = "norm_out";
  return {{{{"norm_feed_forward1", "feed_forward1.linear1", "feed_forward1.linear2"},
            {"norm_feed_forward2", "feed_forward2.linear1", "feed_forward2.linear2"}}},
          attention,
          {"norm_conv", "conv.pointwise_conv1", "conv.depthwise_conv", "conv.norm",
           "conv.pointwise_conv2"}};
}

/// With Transformer-XL's relative positions.
struct Block {
  nn::ConformerBlock conformer;
  nn::Linear distances;
  Weight content_bias;
  Weight distance_bias;

  Block(const Binder& block, const nn::TransformerSettings& settings)
      : conformer(block, settings, block_names()),
        distances(block / Name{"linear_pos", "self_attn.relative_k_proj"}, settings.width,
                  settings.width, Bias::kIfPresent) {
    const auto bias = [&](const Name& name) {
      return (block / name).tensor({settings.heads, settings.head_width()}, settings.width);
    };
    content_bias = bias({"pos_bias_u", "self_attn.bias_u"});
    distance_bias = bias({"pos_bias_v", "self_attn.bias_v"});
  }
};

/// A masked position sees no key, which in the reference comes to seeing all alike.
Value with_masked_positions(Value attended, Value v, const Grids& valid, const Grids& lengths) {
  if (valid == lengths) return attended;
  std::vector<int32_t> rows;
  int32_t next = 0;
  for (size_t i = 0; i < lengths.size(); ++i) {
    for (int position = 0; position < lengths[i].width; ++position)
      rows.push_back(position < valid[i].width ? next++
                                               : static_cast<int32_t>(attended.rows() + i));
  }
  return gather(std::array{attended, nn::average_pool(v, lengths, Size{1, 1})}, std::move(rows));
}

}  // namespace

struct FastConformer::Layers {
  Subsampling subsampling;
  std::vector<Block> blocks;
};

FastConformer::FastConformer(const Binder& tower, const Settings& settings) : settings_(settings) {
  Layers layers{{tower, settings.bins, settings.width, settings.input_scale}};
  for (int index = 0; index < settings.depth; ++index)
    layers.blocks.emplace_back(tower / Name{"blk", "layers"} / index, settings);
  layers_ = std::make_shared<const Layers>(std::move(layers));
}

AudioWindows FastConformer::windows_of(int64_t samples) const {
  require_at_most_minutes(samples, kMostMinutes);
  const int hops = static_cast<int>(samples / media::kHop);
  if (hops < 2) return {};  // A deviation takes two frames.
  const int frames = hops + (settings_.last_frame == LastFrame::kHeard ? 1 : 0);
  return {AudioWindow{.piece = {.size = {frames, 1}}, .samples = {0, samples}}};
}

PieceRows FastConformer::rows_of(const Piece& piece) const {
  const int frames = piece.size.width + (settings_.last_frame == LastFrame::kMasked ? 1 : 0);
  return {{ceil_div(frames, kShrink), 1}};
}

Value FastConformer::operator()(Graph& graph, Pieces pieces) const {
  Grids lengths;
  Grids valid;
  for (const Piece& piece : pieces) {
    lengths.push_back(rows_of(piece).grid);
    valid.push_back({ceil_div(piece.size.width, kShrink), 1});
  }
  const Grids frames = nn::sizes_of(pieces);
  Value x =
      layers_->subsampling(graph.patches({.pieces = frames, .side = 1, .channels = settings_.bins}),
                           frames, valid, lengths);
  const Size longest = std::ranges::max(valid);
  const Value sinusoids = graph.constant(sinusoids_of_distances(longest.width, settings_.width));
  const graph::Segments segments = nn::each_alone(valid);
  const auto heard = [&](Value all) { return nn::with_lengths(all, lengths, valid); };
  for (const Block& block : layers_->blocks) {
    x = block.conformer(x, lengths, valid, [&](Value q, Value k, Value v) {
      q = heard(q);
      const Value attended = relative_attention(
          q + graph.constant(block.content_bias), heard(k), heard(v), settings_.heads, segments,
          q + graph.constant(block.distance_bias), block.distances(sinusoids), longest);
      return with_masked_positions(attended, v, valid, lengths);
    });
  }
  return x;
}

}  // namespace percepta::families

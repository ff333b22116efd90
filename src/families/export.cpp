#include "families/export.h"

#include <fmt/format.h>

#include <numeric>
#include <utility>

namespace percepta::families {
namespace {

using graph::Activation;
using graph::Weight;

constexpr const char* kPatches = "v.patch_embd.weight";

}  // namespace

Export::Export(const nn::Bindings& bindings, TowerKind kind, int64_t outputs, Place place,
               formats::GgufKeys& keys)
    : kind_(info_of(kind).name), outputs_(outputs), place_(place), keys_(keys) {
  for (const auto& [name, binding] : bindings) {
    const formats::Tensor& tensor = binding.tensor;
    const formats::Shape shape = tensor.shape.empty() ? formats::Shape{1} : tensor.shape;
    tensors_[name] = {shape, nn::weight_of(tensor, tensor.size() / shape.front()), binding.use};
  }
}

void Export::begin(std::string_view projector, const nn::TransformerSettings& tower) {
  has_begun_ = true;
  keys_.set("general.architecture", architecture_);
  keys_.set("general.type", projector.empty() ? "projector" : "mmproj");
  if (!projector.empty()) {
    keys_.set(place_ == Place::kSole ? "clip.projector_type"
                                     : fmt::format("clip.{}.projector_type", kind_),
              projector);
    keys_.set(fmt::format("clip.has_{}_encoder", kind_), true);
  }
  if (!projector.empty() && place_ != Place::kLater) {
    keys_.set("clip.use_silu", tower.activation == Activation::kSilu);
    keys_.set("clip.use_gelu",
              tower.activation == Activation::kGelu || tower.activation == Activation::kGeluTanh);
  }
  const auto up = tensors_.find(fmt::format("{}.blk.0.ffn_up.weight", kind_.front()));
  set("feed_forward_length",
      up != tensors_.end() ? static_cast<int>(up->second.shape[0]) : tower.width);
  set("embedding_length", tower.width);
  set("block_count", tower.depth);
  set("attention.head_count", tower.heads);
  if (tower.key_heads > 0) set("attention.head_count_kv", tower.key_heads);
  if (tower.own_head_width > 0) set("attention.head_dim", tower.own_head_width);
  set("attention.layer_norm_epsilon", tower.epsilon);
  set("projection_dim", static_cast<int>(outputs_));
}

void Export::begin(std::string_view projector, const nn::VitSettings& tower, int image_size) {
  begin(projector, static_cast<const nn::TransformerSettings&>(tower));
  set("image_size", image_size > 0 ? image_size : tower.image_size);
  set("patch_size", tower.patch);
  // The format always divides by 255.
  const auto rescaled = [&](const std::array<float, kRgb>& channels) {
    std::vector<float> values(channels.begin(), channels.end());
    for (float& value : values)
      value = static_cast<float>(value / (255 * tower.normalization.scale));
    return values;
  };
  set("image_mean", rescaled(tower.normalization.mean));
  set("image_std", rescaled(tower.normalization.deviation));
}

void Export::edit(std::string_view ending, const std::function<void(Tensor&)>& change) {
  for (auto& [name, tensor] : tensors_) {
    if (name.ends_with(ending)) change(tensor);
  }
}

void Export::put_patches(const nn::PatchEmbedding& patches) {
  const Weight& weight = patches.projection.affine.weight;
  const int64_t cells = Size::square(patches.side).area();
  put(kPatches, {{weight->rows, kRgb, patches.side, patches.side},
                 nn::with_columns(weight, weight->columns,
                                  [=](int64_t c) { return c % cells * kRgb + c / cells; }),
                 nn::Use::kKernel});
}

void Export::split_frames(int side) {
  if (tensors_.contains(fmt::format("{}.1", kPatches))) return;
  const Weight both = at(kPatches).values;
  const int64_t cells = Size::square(side).area();
  for (const int frame : {0, 1}) {
    const auto source = [=](int64_t c) { return (c / cells * 2 + frame) * cells + c % cells; };
    put(frame == 0 ? kPatches : fmt::format("{}.1", kPatches),
        {{both->rows, kRgb, side, side},
         nn::with_columns(both, cells * kRgb, source),
         nn::Use::kKernel});
  }
}

void Export::split_qkv() {
  constexpr std::string_view kFused = "attn_qkv";
  for (auto& [name, tensor] : std::exchange(tensors_, {})) {
    const size_t at = name.find(kFused);
    if (at == std::string::npos) {
      put(name, tensor);
      continue;
    }
    const int64_t outputs = tensor.shape[0] /= 3;
    for (const int part : {0, 1, 2}) {
      put(std::string(name).replace(at, kFused.size(), fmt::format("attn_{}", "qkv"[part])),
          {tensor.shape, nn::rows_of(tensor.values, {part * outputs, outputs}), tensor.use});
    }
  }
}

void Export::join_qkv() {
  for (int block = 0; tensors_.contains(fmt::format("v.blk.{}.attn_q.weight", block)); ++block) {
    for (const char* ending : {"weight", "bias"}) {
      const auto name_of = [&](const char* part) {
        return fmt::format("v.blk.{}.attn_{}.{}", block, part, ending);
      };
      Tensor joined = at(name_of("q"));
      joined.shape[0] *= 3;
      joined.values =
          nn::stacked({joined.values, at(name_of("k")).values, at(name_of("v")).values});
      for (const char* part : {"q", "k", "v"}) tensors_.erase(name_of(part));
      put(name_of("qkv"), joined);
    }
  }
}

void Export::reorder_heads(const nn::TransformerSettings& tower, nn::HeadOrder order) {
  const int64_t head = tower.head_width();
  std::vector<int64_t> sources(head);
  for (int64_t i = 0; i < head; ++i) sources[order(i, head)] = tower.head_order(i, head);
  const auto source = [=, end = tower.query_width() + tower.key_width()](int64_t output) {
    return output >= end ? output : output - output % head + sources[output % head];
  };
  for (const char* part : {"q", "k", "qkv"}) {
    for (const char* ending : {"weight", "bias"}) {
      edit(fmt::format(".attn_{}.{}", part, ending),
           [&](Tensor& tensor) { tensor.values = nn::with_rows(tensor.values, source); });
    }
  }
}

void Export::reshape(std::string_view ending, const formats::Shape& shape) {
  const int64_t known =
      std::abs(std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies()));
  edit(ending, [&](Tensor& tensor) {
    tensor.shape = shape;
    std::ranges::replace(tensor.shape, -1, tensor.values->size() / known);
  });
}

}  // namespace percepta::families

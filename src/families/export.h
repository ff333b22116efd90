#pragma once

#include "families/tower_kind.h"
#include "formats/gguf_writer.h"
#include "nn/vit.h"

namespace percepta::families {

/// A checkpoint's tower on its way to being a GGUF. It starts with the tensors that the family
/// bound, under their GGUF names. The family adds the keys, and mends what the formats store
/// differently.
class Export {
 public:
  struct Tensor {
    formats::Shape shape;
    graph::Weight values;  ///< In any rows.
    nn::Use use = nn::Use::kOther;
  };

  /// The keys that name no tower are the first one's, and only a sole tower's type is among them.
  enum class Place { kSole, kFirst, kLater };

  /// `outputs` is the language model's width. All of a model's towers add to the same `keys`.
  Export(const nn::Bindings& bindings, TowerKind kind, int64_t outputs, Place place,
         formats::GgufKeys& keys);

  /// In place of "clip". Comes before all else.
  void use_architecture(std::string name) { architecture_ = std::move(name); }
  /// Names the projector's type, and sets the keys that every tower has.
  void begin(std::string_view projector, const nn::TransformerSettings& tower);
  /// A tower that takes any size needs a nominal one.
  void begin(std::string_view projector, const nn::VitSettings& tower, int image_size = 0);
  bool has_begun() const { return has_begun_; }

  /// One of the tower's keys, such as those under `clip.vision`.
  template <class Value>
  void set(std::string_view key, const Value& value) {
    keys_.set(architecture_ + '.' + kind_ + '.' + std::string(key), value);
  }
  formats::GgufKeys& keys() { return keys_; }

  const std::map<std::string, Tensor>& tensors() const { return tensors_; }
  Tensor& at(const std::string& name) { return tensors_.at(name); }
  void put(const std::string& name, Tensor tensor) { tensors_[name] = std::move(tensor); }
  /// Changes each tensor whose name ends so.
  void edit(std::string_view ending, const std::function<void(Tensor&)>& change);

  /// As a convolution's kernel, whatever the checkpoint made of it.
  void put_patches(const nn::PatchEmbedding& patches);
  /// A kernel over two frames becomes one for each.
  void split_frames(int side);
  void split_qkv();
  void join_qkv();
  /// Takes the outputs of q and k from the order that `tower` has to another.
  void reorder_heads(const nn::TransformerSettings& tower, nn::HeadOrder order);
  /// Gives another shape to each tensor whose name ends so. One length may be −1, for the rest.
  void reshape(std::string_view ending, const formats::Shape& shape);
  void erase(const std::string& name) { tensors_.erase(name); }

 private:
  std::string architecture_ = "clip";
  std::string kind_;
  int64_t outputs_;
  Place place_;
  formats::GgufKeys& keys_;
  bool has_begun_ = false;
  std::map<std::string, Tensor> tensors_;
};

}  // namespace percepta::families

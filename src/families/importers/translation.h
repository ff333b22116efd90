// What the importers share: new names for tensors, and views that rearrange them.
#pragma once

#include <nlohmann/json.hpp>
#include <span>

#include "formats/model.h"

namespace percepta::families {

/// Parts of a tensor's name, each with the checkpoint's. A part that does not start with a dot must
/// start the name, and only the first such is applied. All the others are, in their order.
using Renames = std::vector<std::pair<std::string_view, std::string_view>>;

/// Nothing if no rule fits the start of the name.
std::optional<std::string> renamed(std::string name, const Renames& renames);

/// A checkpoint in transformers' layout, as an importer builds it.
struct Translation {
  nlohmann::json config;
  nlohmann::json processor = nlohmann::json::object();
  formats::Tensors tensors;

  /// Adds the tensors of `model` for which `renames` has a rule.
  void take_tensors(const formats::Model& model, const Renames& renames);
  /// Transposes a matrix, if it is there. Its numbers stay in their file.
  void transpose(const std::string& name);
  /// Makes two tensors one, with `first` above `second`, if they are there and fit together.
  void stack(const std::string& first, const std::string& second, const std::string& name);

  /// The result finds its other files, such as the tokenizer's, where `original` does.
  formats::Model finish(const formats::Model& original) &&;
};

/// How torchvision's transforms prepare a picture for a square tower.
struct Transforms {
  int side = 0;
  int resized_side = 0;  ///< The shorter side or, if the picture is `squashed`, both.
  bool is_squashed = false;
};
/// The image processor that does the same. `settings` has the interpolation, the mean and the std.
nlohmann::json processor_for(const Transforms& transforms, const formats::Settings& settings);

/// Fails on any key of the object at `section` that is not among `known`.
void require_known_keys(const formats::Settings& settings, std::string_view section,
                        std::span<const std::string_view> known);

}  // namespace percepta::families

// Reads a tower's sizes from either format.
#pragma once

#include "families/family.h"

namespace percepta::families {

/// What a checkpoint calls them, where it does not follow CLIP.
struct TowerKeys {
  std::string width = "hidden_size";
  std::string heads = "num_attention_heads";
  std::string depth = "num_hidden_layers";
  std::string epsilon = "layer_norm_eps";
  std::string activation = "hidden_act";
};

/// Checkpoints leave out what equals their class's defaults, which `defaults` therefore holds; a
/// size of 0 there is required. The numbers of key heads and of a head's channels are read only if
/// they have defaults. A GGUF never says which GELU it means, so it keeps the default.
nn::TransformerSettings read_transformer(const Source& source, nn::TransformerSettings defaults,
                                         const TowerKeys& keys = {});

/// The same, with the patch size and the normalisation; the image size too, unless its default is
/// `kAnySize`.
nn::VitSettings read_vit(const Source& source, nn::VitSettings defaults,
                         const TowerKeys& keys = {});
inline constexpr int kAnySize = -1;

nn::VitSettings clip_defaults();
nn::VitSettings siglip_defaults();

Activation read_activation(const Settings& settings, std::string_view key, Activation fallback);

/// The side of the squares into which a projector merges the tower's grid, which it must divide.
int read_merge_side(const Settings& settings, std::string_view key, int fallback,
                    const nn::VitSettings& tower);

/// Also checks that the heads suit two-dimensional rotary positions.
nn::RotarySettings read_rotary(const Source& source, const nn::TransformerSettings& tower,
                               double base = 10000);

/// Refuses a feature extractor whose spectrogram is not NeMo's usual one, of so many bins.
void require_nemo_features(const Settings& extractor, int bins);

/// Refuses a setting that is there and is not the one value implemented.
void require_flag(const Settings& settings, std::string_view key, bool implemented);
void require_integer(const Settings& settings, std::string_view key, int implemented);
void require_reals(const Settings& settings, std::string_view key,
                   const std::vector<double>& implemented);
void require_absent(const Settings& settings, std::string_view key);
void require_text(const Settings& settings, std::string_view key, std::string_view implemented);

}  // namespace percepta::families

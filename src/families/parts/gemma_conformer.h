// The causal conformer of Gemma 3n and Gemma 4.
#pragma once

#include "families/parts/gemma4.h"

namespace percepta::families::gemma_conformer {

inline constexpr int kBins = 128;
/// Frames to a position.
inline constexpr int kShrink = 4;
inline constexpr int64_t kMostSamples = int64_t{30} * media::kMelSampleRate;

float softplus(float x);

struct ConformerSettings : nn::TransformerSettings {
  int reach = 0;  ///< The keys before a query that it sees.
  float soft_cap = 0;
  float mlp_share = 0;
  float key_scale = 1;
  /// Of the queries' learned scales. Otherwise the file has them before it.
  bool has_softplus_applied = false;
};

/// Of those parts of a block that the generations call differently.
struct Names {
  std::array<std::string, 2> half_steps;
  std::string attention;
  Name before_attention, query_scales, distances, out, after_attention, last_norm;
};

/// A checkpoint's keys all start with `prefix`.
ConformerSettings read_settings(const Source& source, const nn::TransformerSettings& defaults,
                                const TowerKeys& keys, const std::string& prefix);

struct FrontEnd {
  int frame_length;
  double lowest_hertz, highest_hertz, floor, preemphasis;
};
/// Refuses a feature extractor that differs.
void require_front_end(const Settings& extractor, const FrontEnd& implemented);

class Blocks {
 public:
  Blocks(const nn::Binder& layers, const ConformerSettings& settings, const Names& names);

  Value operator()(Value x, const Grids& lengths) const;

 private:
  struct Block;

  int reach_;
  Weight sinusoids_;
  std::vector<std::shared_ptr<const Block>> blocks_;
};

}  // namespace percepta::families::gemma_conformer

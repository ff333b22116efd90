#pragma once

#include <memory>
#include <string_view>

#include "base/error.h"
#include "families/export.h"
#include "families/layout.h"
#include "families/source.h"
#include "media/recipe.h"
#include "media/spectrogram.h"
#include "nn/vit.h"

namespace percepta::families {

// The vocabulary of the family files.
using graph::Activation;
using graph::Graph;
using graph::NormKind;
using graph::Value;
using graph::Weight;
using media::Canvas;
using media::Filter;
using media::Recipe;
using media::Role;
using nn::Bias;
using nn::Grids;
using nn::Name;
using nn::Piece;
using nn::Pieces;
using nn::operator/;

/// How the language model numbers the rows.
enum class Positions {
  kConsecutive,
  kMultimodal,  ///< M-RoPE: time, line and column.
  kShared,      ///< A grid's rows all have one position.
};

/// What a language model must know of a family's rows.
struct Traits {
  int64_t width = 0;
  /// The token that stands for the rows in the reference's prompt.
  std::string placeholder;
  Positions positions = Positions::kConsecutive;
  /// The rows of a piece attend to each other in both directions.
  bool non_causal = false;
  /// The rows stay out of the sequence, and are the keys and values of cross-attention.
  bool cross_attention = false;
  /// Further vectors of the model's width in each row, for its first layers.
  int deepstack = 0;
};

/// One model's weights and arithmetic. Making it binds the weights; it never changes afterwards.
class Family {
 public:
  virtual ~Family() = default;

  virtual Traits traits() const = 0;
  virtual PieceRows rows_of(const Piece& piece) const = 0;
  /// The rows of each piece in turn.
  virtual Value forward(Graph& graph, Pieces pieces) const = 0;
  /// The learned rows that a layout may put between the others.
  virtual Weight separators() const { return nullptr; }
  /// Says how a checkpoint becomes a GGUF. A family that has only one of the forms says nothing.
  virtual void describe(Export& /*gguf*/) const {}
};

class VisionFamily : public Family {
 public:
  virtual void cut(Recipe& recipe) const = 0;
  virtual void lay_out(const Recipe& /*recipe*/, Layout& layout) const { layout.add_all_pieces(); }
};

/// A stretch of a recording that goes through the tower by itself.
struct Window {
  Piece piece;
  graph::Range samples;
};

using Windows = std::vector<Window>;

/// How a recording divides. Samples after the last window are discarded.
struct Recording {
  int64_t samples = 0;
  Windows windows;
};

class SoundFamily : public Family {
 public:
  /// A recording that is too short has no window.
  virtual Windows cut(int64_t samples) const = 0;
  /// The spectrogram of each window.
  virtual media::Prepared listen(std::span<const float> samples, const Windows& windows,
                                 int threads) const = 0;
  virtual void lay_out(Layout& layout) const { layout.add_all_pieces(); }
};

/// What a family's file gives the registry.
struct Entry {
  const char* name;
  Modality modality;
  bool (*matches)(const Source& source);
  std::unique_ptr<Family> (*make)(const Source& source);
};

/// `Kind` has a constructor from a Source.
template <class Kind>
constexpr Entry entry(const char* name, bool (*matches)(const Source&)) noexcept {
  return {name, std::is_base_of_v<SoundFamily, Kind> ? Modality::kSound : Modality::kPicture,
          matches, [](const Source& source) -> std::unique_ptr<Family> {
            return std::make_unique<Kind>(source);
          }};
}

}  // namespace percepta::families

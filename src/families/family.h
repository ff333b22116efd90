// What a family of models implements. docs/adding-a-family.md walks through one.
#pragma once

#include <functional>
#include <memory>
#include <string_view>

#include "base/error.h"
#include "families/export.h"
#include "families/prompt_layout.h"
#include "families/source.h"
#include "families/video_rule.h"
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
using nn::operator*;

/// The limits that a family can keep to. Any other is refused, never ignored.
struct LimitSupport {
  bool least = false;
  bool most = false;
  int64_t fewest_rows = 1;      ///< No upper limit can be lower.
  int highest_least = 1 << 20;  ///< No lower limit can be higher.
};

/// What callers must know of a family's rows.
struct Traits {
  int64_t width = 0;
  /// The token that stands for the rows in the reference's prompt.
  std::string placeholder;
  /// Around all of an input's rows, unless the family lays them out itself.
  Markers markers;
  Positions positions = Positions::kConsecutive;
  /// The rows of a piece attend to each other in both directions.
  bool non_causal = false;
  /// The rows stay out of the sequence, and are the keys and values of cross-attention.
  bool cross_attention = false;
  /// Further vectors of the model's width in each row, for its first layers.
  int deepstack = 0;
  LimitSupport limits;
  /// Row i takes no place of its own: it is added to the embedding of token i.
  bool added_to_tokens = false;
  /// What the authors' processor shows through transparency.
  media::Background background;
  /// For a tower that fills any budget: the side of the square of pixels that a row stands for.
  int cell_side = 0;
  /// A file's orientation, colour profile and alpha are ignored, whatever the options say.
  bool takes_stored_pixels = false;
};

/// Arithmetic from pieces to rows. It never changes once it is made.
class Network {
 public:
  virtual ~Network() = default;

  virtual Traits traits() const = 0;
  virtual PieceRows rows_of(const Piece& piece) const = 0;
  /// The rows of each piece in turn.
  virtual Value forward(Graph& graph, Pieces pieces) const = 0;
  /// The learned rows that a layout may put between the others.
  virtual Weight separators() const { return nullptr; }

  /// Runs a network on one piece, and gives its rows.
  using Evaluate =
      std::function<std::vector<float>(const Network&, const Piece&, const PieceData&)>;
  /// For a tower with a first stage that decides by what it finds, and so cannot be one graph. It
  /// runs that stage on one input, and gives what `forward` takes in place of `data`.
  virtual std::optional<media::Prepared> run_first_stage(Pieces /*pieces*/,
                                                         std::span<const PieceData> /*data*/,
                                                         const Evaluate& /*evaluate*/) const {
    return {};
  }
  /// The runs that the first stage makes for these pieces, at their largest, so that a plan can
  /// count their cost.
  virtual std::vector<std::pair<const Network*, Piece>> first_stage_runs(Pieces /*pieces*/) const {
    return {};
  }
};

/// A head that makes one vector of each piece's rows.
struct Pooling {
  int64_t width = 0;
  std::function<Value(Value rows, Pieces pieces)> apply;
  /// The model was trained so that a vector's first values serve by themselves, at these widths.
  std::vector<int64_t> shorter_widths;
};

/// One tower of one model. Making it binds the weights.
class Family : public Network {
 public:
  /// Of a small input whose first piece uses all the weights.
  virtual std::vector<Piece> sample_pieces() const = 0;
  /// It is bound apart, since a model may lack its tensors. It may refer to this family.
  virtual std::optional<Pooling> bind_pooling(const Source& /*source*/) const { return {}; }
  /// Null for a model that was not trained on video. It is bound apart too, and may refer to this.
  virtual std::unique_ptr<VideoRule> bind_video(const Source& /*source*/) const { return nullptr; }
  /// Says how a checkpoint becomes a GGUF. A family that has only one of the forms says nothing.
  virtual void export_to(Export& /*gguf*/) const {}
};

class VisionFamily : public Family {
 public:
  static constexpr TowerKind kKind = TowerKind::kVision;

  /// Writes down how the picture is resized and cut into pieces.
  virtual void tile(Recipe& recipe, const TokenLimits& limits) const = 0;
  virtual void lay_out(const Recipe& /*recipe*/, PromptLayout& layout) const {
    layout.add_all_pieces(traits().markers);
  }

  std::vector<Piece> sample_pieces() const final;
};

std::vector<Piece> pieces_of(const Recipe& recipe);

/// A part of a recording that goes through the tower by itself.
struct AudioWindow {
  Piece piece;
  graph::Range samples;
};
using AudioWindows = std::vector<AudioWindow>;

std::vector<Piece> pieces_of(const AudioWindows& windows);
/// For a tower whose cost has no other bound.
void require_at_most_minutes(int64_t samples, int minutes);
/// Each window's frames of a whole recording's, which are `hop` samples apart. Those past its end
/// are zero.
media::Prepared cut_into(const AudioWindows& windows, media::Spectrogram whole,
                         int hop = media::kHop);

class AudioFamily : public Family {
 public:
  static constexpr TowerKind kKind = TowerKind::kAudio;

  /// Recordings are resampled to it.
  virtual int sample_rate() const { return media::kMelSampleRate; }
  /// A recording that is too short has none. Samples after the last are discarded.
  virtual AudioWindows windows_of(int64_t samples) const = 0;
  /// The spectrogram of each window.
  virtual media::Prepared log_mel(std::span<const float> samples, const AudioWindows& windows,
                                  int threads) const = 0;
  virtual void lay_out(PromptLayout& layout, const TokenLimits& /*limits*/) const {
    layout.add_all_pieces(traits().markers);
  }

  std::vector<Piece> sample_pieces() const final { return pieces_of(windows_of(sample_rate())); }
};

/// How llama.cpp's own libmtmd treats a family, which Percepta's replacement for it follows.
struct LlamaCppTraits {
  /// The most rows that llama.cpp makes of a picture, where that is below the authors' limit.
  int most_rows = 0;
  /// The GGUF key with which a file may state its own limit instead.
  const char* limit_key = "";
  bool streams_sound = false;
  /// For a tower that fills any budget: llama.cpp follows the picture's size instead, and gives it
  /// at least this many rows.
  int fewest_rows = 0;
  /// What llama.cpp adds after a picture, where the authors have it in the prompt's template.
  const char* text_after = "";
};

/// What a family's file gives the registry, under the name `kEntry` in the family's namespace.
struct Entry {
  const char* name;
  TowerKind kind;
  bool (*matches)(const Source& source);
  std::unique_ptr<Family> (*make)(const Source& source);
  bool takes_video = false;
  LlamaCppTraits llama_cpp;
};

/// `Class` has a constructor from a Source.
template <class Class>
constexpr Entry entry(const char* name, bool (*matches)(const Source&),
                      LlamaCppTraits llama_cpp = {}) noexcept {
  return {name,
          Class::kKind,
          matches,
          [](const Source& source) -> std::unique_ptr<Family> {
            return std::make_unique<Class>(source);
          },
          !std::is_same_v<decltype(&Class::bind_video), decltype(&Family::bind_video)>,
          llama_cpp};
}

}  // namespace percepta::families

// How a family takes a clip. No tower attends across time, so this is all that video adds to one.
#pragma once

#include <string>

#include "families/prompt_layout.h"
#include "media/recipe.h"
#include "media/timeline.h"

namespace percepta::families {

/// The user's limits on one input's tokens, in place of the model's own.
struct TokenLimits {
  std::optional<int> least;
  std::optional<int> most;
};

/// The user's rate and limit on frames for a clip, in place of the model's own.
struct Sampling {
  std::optional<double> fps;
  std::optional<int> most_frames;
};

/// The frames that were taken.
struct Sampled {
  std::vector<double> times;  ///< The last is repeated to fill its piece.
  double seconds = 0;         ///< Of the whole clip.
  /// Frames a second, if the rule sampled them; nothing for those that a caller chose.
  std::optional<double> rate;
};

class VideoRule {
 public:
  using Ticks = std::vector<int64_t>;

  struct Form {
    /// The model's settings for video, in JSON. Empty if it has no use for any.
    std::string settings;
    std::string placeholder;  ///< Empty for the pictures'.
    int frames_a_piece = 1;
    /// Under a limit on tokens, fewer frames are taken before a piece gets fewer rows than this.
    /// With 0, the limit is on each frame.
    int64_t fewest_rows = 0;
    /// For a model that pools several frames into one vector: the most of them.
    int frames_a_vector = 1;
  };

  explicit VideoRule(Form form) : form_(std::move(form)) {}
  virtual ~VideoRule() = default;

  const Form& form() const { return form_; }
  /// At least one, and they never fall.
  virtual Ticks sample(const media::Timeline& clip, const Sampling& sampling) const = 0;
  /// Writes down how each of so many `frames` becomes one cutout. The limits are one piece's.
  virtual void resize(media::Recipe& recipe, int64_t frames, const TokenLimits& limits) const = 0;
  virtual void lay_out(const Sampled& clip, PromptLayout& layout) const = 0;

 private:
  Form form_;
};

}  // namespace percepta::families

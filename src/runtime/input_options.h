// The options that shape an input's rows. To add one, give it a member here and a row in the table
// in input_options.cpp. The command's flags, the server's query, Python's keywords, a job's record
// and the cache's key all come from that table.
#pragma once

#include <span>
#include <string>

#include "families/video_rule.h"
#include "media/image.h"
#include "runtime/page_choice.h"

namespace percepta::runtime {

/// Which part of a file with frames is encoded. The numbers are those of the C interface.
enum class Track { kAuto, kVideo, kSound };

/// What is done with a picture's colour profile.
enum class Icc { kApply, kIgnore };

/// A number that is zero leaves the choice to the model.
struct InputOptions {
  int min_tokens = 0;
  int max_tokens = 0;
  bool pool = false;
  bool normalize = false;
  int dimensions = 0;
  std::string prompt;
  double fps = 0;
  int max_frames = 0;
  Track track = Track::kAuto;
  std::optional<media::Background> background;
  Icc icc = Icc::kApply;
  bool reduced_decoding = false;
  bool split_sound = false;
  PageChoice pages;

  families::TokenLimits token_limits() const;
  families::Sampling sampling() const;
  media::Rendering rendering(const media::Background& usual) const {
    return {background.value_or(usual), icc == Icc::kApply};
  }

  /// Sets an option from its text. Fails on an unknown name or a value that is out of range.
  void set(std::string_view name, std::string_view text);
  /// Options that are equal have the same text.
  std::string to_text() const;
};

/// The numbers are those of the C interface.
enum class OptionType { kFlag, kInteger, kNumber, kChoice, kColour, kText };

/// A row of the table.
struct InputOption {
  const char* name;
  OptionType type;
  const char* help;
  const char* choices;  ///< The values of a choice, with "|" between them.
  double highest;       ///< The largest value of an integer or a number.
  void (*parse)(const InputOption& option, std::string_view text, InputOptions& into);
  std::string (*format)(const InputOption& option, const InputOptions& from);

  std::string text_in(const InputOptions& options) const { return format(*this, options); }
};

std::span<const InputOption> input_options();
/// Fails if no option has that name.
const InputOption& input_option(std::string_view name);

}  // namespace percepta::runtime

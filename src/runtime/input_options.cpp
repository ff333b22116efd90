#include "runtime/input_options.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"

namespace percepta::runtime {
namespace {

[[noreturn]] void refuse(const InputOption& option, std::string_view text, std::string_view rule) {
  constexpr size_t kLongestShown = 40;
  fail(Fault::kArgument, "{} is '{}', but must be {}", option.name, text.substr(0, kLongestShown),
       rule);
}

std::vector<std::string_view> choices_of(const InputOption& option) {
  std::vector<std::string_view> choices;
  for (std::string_view rest = option.choices; !rest.empty();) {
    choices.push_back(rest.substr(0, rest.find('|')));
    rest.remove_prefix(std::min(choices.back().size() + 1, rest.size()));
  }
  return choices;
}

bool parse_flag(const InputOption& option, std::string_view text) {
  const std::string word = lower_case(std::string(text));
  if (word == "false" || word == "0") return false;
  if (word == "true" || word == "1" || word.empty()) return true;
  refuse(option, text, "true or false");
}

/// JSON's parser reads a number in the same way under every locale.
double parse_number(const InputOption& option, std::string_view text) {
  constexpr size_t kLongest = 40;
  const bool is_whole = option.type == OptionType::kInteger;
  const auto parsed = nlohmann::json::parse(text.size() < kLongest ? text : "", nullptr, false);
  const double value = parsed.is_number() ? parsed.get<double>() : -1;
  if (value < 0 || value > option.highest || (is_whole && value != std::floor(value))) {
    refuse(option, text,
           fmt::format("a {}number between 0 and {}", is_whole ? "whole " : "", option.highest));
  }
  return value;
}

int parse_choice(const InputOption& option, std::string_view text) {
  const std::vector<std::string_view> choices = choices_of(option);
  const auto found = std::ranges::find(choices, text);
  if (found == choices.end()) refuse(option, text, fmt::format("{}", fmt::join(choices, " or ")));
  return static_cast<int>(found - choices.begin());
}

std::string parse_name(const InputOption& option, std::string_view text) {
  constexpr size_t kLongest = 100;
  const auto is_visible = [](char c) { return c >= ' ' && c <= '~' && c != ';'; };
  if (text.size() > kLongest || !std::ranges::all_of(text, is_visible))
    refuse(option, text, "a short name in ASCII");
  return std::string(text);
}

PageChoice parse_pages(const InputOption& option, std::string_view text) {
  std::optional<PageChoice> pages = PageChoice::parse(text);
  if (!pages) refuse(option, text, "numbers from 1 and ranges, such as 1,3-5,9-");
  return *std::move(pages);
}

std::optional<media::Background> parse_background(const InputOption& option,
                                                  std::string_view text) {
  if (text == "auto") return std::nullopt;
  if (text == "chequerboard") return media::kChequerboard;
  std::string_view digits = text == "white" ? "ffffff" : text == "black" ? "000000" : text;
  if (digits.starts_with('#')) digits.remove_prefix(1);
  uint32_t rgb = 0;
  const char* const end = std::to_address(digits.end());
  if (digits.size() != 6 ||
      std::from_chars(std::to_address(digits.begin()), end, rgb, 16).ptr != end)
    refuse(option, text, "white, black, chequerboard, auto or six hexadecimal digits");
  return media::Background{{static_cast<uint8_t>(rgb >> 16U), static_cast<uint8_t>(rgb >> 8U),
                            static_cast<uint8_t>(rgb)}};
}

std::string format_background(const std::optional<media::Background>& background) {
  if (!background) return "auto";
  if (background == media::kChequerboard) return "chequerboard";
  return fmt::format("{:02x}", fmt::join(background->even, ""));
}

/// The member's type decides how the option is read and written.
template <auto kMember>
constexpr InputOption row(const char* name, const char* help, double highest = 0,
                          const char* choices = "") {
  using Value = std::remove_reference_t<decltype(InputOptions().*kMember)>;
  constexpr bool kIsPages = std::is_same_v<Value, PageChoice>;
  constexpr OptionType kType = std::is_same_v<Value, bool>     ? OptionType::kFlag
                               : std::is_same_v<Value, int>    ? OptionType::kInteger
                               : std::is_same_v<Value, double> ? OptionType::kNumber
                               : std::is_enum_v<Value>         ? OptionType::kChoice
                               : std::is_same_v<Value, std::string> || kIsPages
                                   ? OptionType::kText
                                   : OptionType::kColour;
  const auto parse = [](const InputOption& option, std::string_view text, InputOptions& into) {
    if constexpr (kType == OptionType::kFlag) {
      into.*kMember = parse_flag(option, text);
    } else if constexpr (kType == OptionType::kChoice) {
      into.*kMember = static_cast<Value>(parse_choice(option, text));
    } else if constexpr (kType == OptionType::kColour) {
      into.*kMember = parse_background(option, text);
    } else if constexpr (kIsPages) {
      into.*kMember = parse_pages(option, text);
    } else if constexpr (kType == OptionType::kText) {
      into.*kMember = parse_name(option, text);
    } else {
      into.*kMember = static_cast<Value>(parse_number(option, text));
    }
  };
  const auto format = []([[maybe_unused]] const InputOption& option, const InputOptions& from) {
    if constexpr (kType == OptionType::kChoice) {
      return std::string(choices_of(option).at(static_cast<size_t>(from.*kMember)));
    } else if constexpr (kType == OptionType::kColour) {
      return format_background(from.*kMember);
    } else if constexpr (kIsPages) {
      return (from.*kMember).to_text();
    } else {
      return fmt::format("{}", from.*kMember);
    }
  };
  return {name, kType, help, choices, highest, parse, format};
}

constexpr double kMostTokens = 1 << 20;

constexpr std::array kTable{
    row<&InputOptions::min_tokens>(
        "min_tokens", "Enlarge an image or a video to at least this many tokens", kMostTokens),
    row<&InputOptions::max_tokens>(
        "max_tokens", "Shrink an image or a video to at most this many tokens", kMostTokens),
    row<&InputOptions::pool>(
        "pool", "Compute one embedding for each image, page, frame, audio window or text"),
    row<&InputOptions::normalize>("normalize", "Scale pooled embeddings to unit length"),
    row<&InputOptions::dimensions>(
        "dimensions", "Shorten pooled embeddings, if the model was trained for that", kMostTokens),
    row<&InputOptions::prompt>(
        "prompt", "Prefix a text with one of the model's prompts: query, document, ..."),
    row<&InputOptions::fps>(
        "fps", "Frames per second to sample from a video (default: the model's)", 1000),
    row<&InputOptions::max_frames>("max_frames", "Sample at most this many frames from a video",
                                   kMostTokens),
    row<&InputOptions::track>("track",
                              "The track to encode; video also takes a GIF's or WebP's frames", 0,
                              "auto|video|sound"),
    row<&InputOptions::background>(
        "background", "The colour behind transparency: white, black, RRGGBB or chequerboard"),
    row<&InputOptions::icc>("icc",
                            "Whether to convert an image's colour profile to sRGB (default: apply)",
                            0, "apply|ignore"),
    row<&InputOptions::reduced_decoding>(
        "reduced_decoding",
        "Decode a large JPEG at a fraction of its size: faster, but less exact"),
    row<&InputOptions::split_sound>(
        "split_sound", "Encode audio that exceeds the model's limit in parts, and drop none"),
    row<&InputOptions::pages>("pages", "Encode only these pages of a document, such as 1,3-5,9-"),
};

template <class Number>
std::optional<Number> unless_zero(Number value) {
  return value > 0 ? std::optional(value) : std::nullopt;
}

}  // namespace

families::TokenLimits InputOptions::token_limits() const {
  return {unless_zero(min_tokens), unless_zero(max_tokens)};
}

families::Sampling InputOptions::sampling() const {
  return {unless_zero(fps), unless_zero(max_frames)};
}

void InputOptions::set(std::string_view name, std::string_view text) {
  const InputOption& option = input_option(name);
  option.parse(option, text, *this);
}

std::string InputOptions::to_text() const {
  std::string text;
  for (const InputOption& option : kTable)
    text += fmt::format("{}={};", option.name, option.text_in(*this));
  return text;
}

std::span<const InputOption> input_options() { return kTable; }

const InputOption& input_option(std::string_view name) {
  std::vector<std::string_view> names;
  for (const InputOption& option : kTable) {
    if (names.emplace_back(option.name) == name) return option;
  }
  fail(Fault::kArgument, "there is no such option as '{}'; the options of an input are {}", name,
       fmt::join(names, ", "));
}

}  // namespace percepta::runtime

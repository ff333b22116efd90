// SmolVLM2 takes each frame as one tile, and is told in English what it is shown.
#include "families/video/common.h"

namespace percepta::families::video {
namespace {

/// In the British way, as the reference writes it: "one hundred and twenty-eight".
std::string in_words(int64_t number) {
  constexpr std::array kSmall{"zero",    "one",     "two",       "three",    "four",
                              "five",    "six",     "seven",     "eight",    "nine",
                              "ten",     "eleven",  "twelve",    "thirteen", "fourteen",
                              "fifteen", "sixteen", "seventeen", "eighteen", "nineteen"};
  constexpr std::array kTens{"twenty", "thirty",  "forty",  "fifty",
                             "sixty",  "seventy", "eighty", "ninety"};
  if (number < 20) return kSmall.at(number);
  const int64_t unit = number < 100 ? 10 : number < 1000 ? 100 : 1000;
  const int64_t rest = number % unit;
  std::string head = unit == 10
                         ? kTens.at(number / unit - 2)
                         : in_words(number / unit) + (unit == 100 ? " hundred" : " thousand");
  if (rest == 0) return head;
  return head + (unit == 10 ? "-" : rest < 100 ? " and " : ", ") + in_words(rest);
}

class Smolvlm : public VideoRule {
 public:
  using Scaled = Size (*)(Size frame, int longest);

  Smolvlm(const VideoSettings& settings, int side, int64_t rows, int longest, Scaled scaled)
      : VideoRule({settings.values.to_json(), "", 1, rows}),
        side_(side),
        filter_(settings.filter),
        scaled_(scaled) {
    const Settings& values = settings.values;
    fps_ = values.real("video_sampling.fps", settings.fps(1));
    most_frames_ = values.count("video_sampling.max_frames", values.count("num_frames", 64));
    longest_ = values.count("size.longest_edge",
                            values.count("video_sampling.video_size.longest_edge", longest));
  }

  Ticks sample(const Timeline& clip, const Sampling& sampling) const override {
    const double fps = sampling.fps.value_or(fps_);
    const int most = sampling.most_frames.value_or(most_frames_);
    const int64_t count =
        std::clamp<int64_t>(truncated(std::nearbyint(fps * clip.seconds())), 1, most);
    double first = 0;
    auto last = static_cast<double>(clip.ticks - 1);
    // A long clip loses a second at each end. The product is the reference's.
    const double inner_last = std::min(std::floor(last + 1 - clip.rate), last);
    if (clip.seconds() - 2 > most * fps && std::floor(clip.rate) < inner_last) {
      first = std::floor(clip.rate);
      last = inner_last;
    }
    return ticks_at(evenly_between(first, last, count), clip,
                    [](double value) { return std::floor(value); });
  }

  void resize(Recipe& recipe, int64_t /*frames*/, const TokenLimits& /*limits*/) const override {
    recipe.resize_like(media::ResizeLibrary::kTorchvision);
    const Canvas scaled =
        recipe.resize(recipe.original(), scaled_(recipe.picture(), longest_), filter_);
    recipe.add(recipe.resize(scaled, Size::square(side_), filter_));
  }

  void lay_out(const Sampled& clip, PromptLayout& layout) const override {
    const int64_t seconds = truncated(clip.seconds);
    layout.add_text(fmt::format(
        "You are provided the following series of {} frames from a {}:{:02}:{:02} [H:MM:SS] "
        "video.\n",
        in_words(layout.piece_count()), seconds / 3600, seconds / 60 % 60, seconds % 60));
    for (int frame = 0; frame < layout.piece_count(); ++frame) {
      layout.add_text(fmt::format("\nFrame from {}:", minutes_and_seconds(clip.times[frame])));
      layout.add_piece(frame,
                       {"<fake_token_around_image><global-img>", "<fake_token_around_image>"});
    }
    layout.add_text("\n\n");
  }

 private:
  int side_;
  Filter filter_;
  Scaled scaled_;
  double fps_;
  int most_frames_;
  int longest_;
};

}  // namespace

Rule smolvlm(const Source& source, int side, int64_t rows, int longest,
             Size (*scaled)(Size frame, int longest)) {
  return std::make_unique<Smolvlm>(VideoSettings(source, Filter::kLanczos), side, rows, longest,
                                   scaled);
}

}  // namespace percepta::families::video

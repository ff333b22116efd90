#include "frontends/sound.h"

#include <algorithm>

#include "base/numbers.h"
#include "frontends/illustration.h"
#include "io/sound.h"

namespace percepta::frontends {

namespace {

const families::AudioFamily& family_of(const PlanContext& context) {
  return dynamic_cast<const families::AudioFamily&>(*require_tower(context.encoder, kSound).family);
}

/// Real sound lies between -1 and 1, or at most within the range of the integers that it came from.
void check_samples(std::span<const float> samples) {
  constexpr float kLoudest = 0x1p31F;
  if (!are_finite(samples)) fail(Fault::kInput, "some of its samples are infinite or NaN");
  const auto loud = std::ranges::find_if(samples, [](float x) { return std::abs(x) > kLoudest; });
  if (loud == samples.end()) return;
  fail(Fault::kInput,
       "one of its samples is {:g}, but audio samples lie between -1 and 1; it is damaged, so get "
       "a complete copy",
       *loud);
}

class Sound final : public Input {
 public:
  /// The recording has only a length, which is `count` samples at the tower's rate.
  Sound(const PlanContext& context, int64_t count)
      : family_(family_of(context)), count_(count), warnings_(context.warnings) {
    if (count == 0) fail(Fault::kInput, "the recording is empty");
    // Pooled windows are independent, so no language model limits their number.
    const bool takes_all = context.options.split_sound || context.options.pool;
    cut_into_parts(takes_all);
    if (windows_.empty()) {
      fail(Fault::kInput,
           "at {:.1f} ms the recording is too short to give a row; pad it with silence",
           1000 * seconds_of(count));
    }
    plan_ = context.encoder.plan(
        require_tower(context.encoder, kSound), context.options, families::pieces_of(windows_),
        [&](auto& layout) { family_.lay_out(layout, context.options.token_limits()); });
    if (const int64_t used = windows_.back().samples.end(); used < count && !takes_all) {
      context.warn(
          fmt::format("this model encodes only the first {:g} s, so the last {:.2f} s are "
                      "discarded; set the split_sound option to keep them",
                      seconds_of(used), seconds_of(count - used)));
    }
  }

  Sound(const PlanContext& context, std::vector<float> samples)
      : Sound(context, std::ssize(samples)) {
    check_samples(samples);
    samples_ = std::move(samples);
  }

  /// The recording stays in its file until it is encoded.
  Sound(const PlanContext& context, const io::SoundLength& length, Content file)
      : Sound(context, length.samples) {
    file_ = std::move(file);
    stored_samples_ = length.stored_samples;
    max_seconds_ = context.limits.max_seconds;
  }

  const runtime::Plan& plan() const override { return plan_; }

  void describe(percepta_plan_info& info) const override {
    info.modality = PERCEPTA_SOUND;
    info.seconds = seconds_of(count_);
    info.samples = count_;
    info.working_bytes = media::spectrogram_bytes(count_) + count_ * int64_t{sizeof(float)};
    if (file_) info.working_bytes += std::ssize(file_->held());
    info.preparing_flops = kFlopsPerSample * static_cast<double>(count_ + stored_samples_);
  }

  void describe(size_t index, percepta_piece& piece) const override {
    piece.role = PERCEPTA_ROLE_WINDOW;
    piece.left = seconds_of(windows_[index].samples.begin);
    piece.right = seconds_of(windows_[index].samples.end());
  }

  bool has_content() const override { return !samples_.empty() || file_; }
  void add_content_to(Digest& digest) const override {
    digest.add_numbers({file_ ? 1 : 0});
    file_ ? digest.add(*file_) : digest.add(std::as_bytes(std::span(samples_)));
  }

  media::Prepared prepare(int threads, const std::atomic<bool>& is_cancelled) const override {
    std::vector<float> decoded;
    const std::span<const float> all = samples(decoded, is_cancelled);
    media::Prepared prepared;
    for (const auto& [range, windows] : parts_) {
      fail_if_cancelled(is_cancelled);
      media::Prepared part =
          family_.log_mel(all.subspan(range.begin, range.size), windows, threads);
      std::ranges::move(part.pieces, std::back_inserter(prepared.pieces));
      std::ranges::move(part.floats, std::back_inserter(prepared.floats));
    }
    return prepared;
  }
  bool prepares_in_background() const override { return file_.has_value(); }

  size_t decoded_bytes() const override { return count_ * sizeof(float); }
  void decode(std::byte* out) const override {
    std::vector<float> decoded;
    std::ranges::copy(std::as_bytes(samples(decoded)), out);
  }
  media::Image illustrate(const float* rows) const override {
    std::vector<float> decoded;
    return illustrate_sound(plan_, windows_, samples(decoded), rows);
  }

 private:
  /// A stretch of the recording that the family takes as if it were all of it.
  struct Part {
    graph::Range samples;
    families::AudioWindows windows;  ///< They count from the part's first sample.
  };

  void cut_into_parts(bool takes_all) {
    for (int64_t first = 0; first < count_ && (first == 0 || takes_all);) {
      families::AudioWindows windows = family_.windows_of(count_ - first);
      if (windows.empty()) break;
      for (families::AudioWindow window : windows) {
        window.samples.begin += first;
        windows_.push_back(window);
      }
      const int64_t heard = windows.back().samples.end();
      parts_.push_back({{first, takes_all ? std::min(heard, count_ - first) : count_}, windows});
      first += heard;
    }
  }

  /// A file is decoded into `storage`. Only a damaged one can differ from its planned length.
  std::span<const float> samples(std::vector<float>& storage,
                                 const std::atomic<bool>& is_cancelled = false) const {
    constexpr double kHarmlessSeconds = 0.3;
    if (!file_) return samples_;
    io::Recording recording =
        io::decode_sound(*file_, family_.sample_rate(), max_seconds_, is_cancelled);
    for (const std::string& warning : recording.warnings) warnings_->add(warning);
    storage = std::move(recording.samples);
    check_samples(storage);
    const double surplus = seconds_of(std::ssize(storage) - count_);
    if (surplus < -kHarmlessSeconds) {
      warnings_->add(fmt::format(
          "{:.2f} s of it do not decode, so that much silence is added after its audio", -surplus));
    } else if (surplus > kHarmlessSeconds) {
      fail(Fault::kInput,
           "it decodes to {:.2f} s more than its packets state; save it again as WAV or FLAC",
           surplus);
    }
    storage.resize(count_);
    return storage;
  }

  double seconds_of(int64_t samples) const {
    return media::seconds_of(samples, family_.sample_rate());
  }

  const families::AudioFamily& family_;
  int64_t count_;
  std::shared_ptr<runtime::Warnings> warnings_;
  std::vector<Part> parts_;
  families::AudioWindows windows_;  ///< Those of all the parts.
  runtime::Plan plan_;
  std::vector<float> samples_;
  std::optional<Content> file_;
  int64_t stored_samples_ = 0;
  double max_seconds_ = 0;
};

std::unique_ptr<Input> plan_sound_file(const PlanContext& context, Content& content) {
  if (!io::is_sound(content)) return nullptr;
  io::SoundLength length = io::measure_sound(content, family_of(context).sample_rate(),
                                             context.limits.max_seconds, context.is_cancelled);
  if (!length.recording) {
    // A file that is not held stays open, and a process may have only so many open.
    constexpr int64_t kMostHeld = int64_t{64} << 20;
    if (content.size() <= kMostHeld) content.hold();
    return std::make_unique<Sound>(context, length, std::move(content));
  }
  auto sound = std::make_unique<Sound>(context, std::move(length.recording->samples));
  for (const std::string& warning : length.recording->warnings) context.warn(warning);
  return sound;
}

}  // namespace

const FrontEnd kSound{.modality = PERCEPTA_SOUND,
                      .tower = runtime::TowerKind::kAudio,
                      .name = "sound",
                      .singular = "audio",
                      .plural = "audio",
                      .formats = io::kSoundFormats,
                      .holds_one = io::holds_sound,
                      .plan_content = plan_sound_file};

std::unique_ptr<Input> plan_samples(const PlanContext& context, const float* samples, int64_t count,
                                    int rate) {
  const int wanted = family_of(context).sample_rate();
  io::check_length(media::seconds_of(count, rate), context.limits.max_seconds);
  if (samples == nullptr)
    return std::make_unique<Sound>(context, io::resampled_count(count, rate, wanted));
  return std::make_unique<Sound>(
      context, rate == wanted ? std::vector(samples, samples + count)
                              : io::resample({samples, samples + count}, rate, wanted));
}

}  // namespace percepta::frontends

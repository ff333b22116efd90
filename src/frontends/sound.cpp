#include "frontends/sound.h"

#include <algorithm>

#include "base/numbers.h"
#include "frontends/illustration.h"
#include "io/sound.h"

namespace percepta::frontends {

extern const FrontEnd kSound;

namespace {

const families::AudioFamily& family_of(const Request& request) {
  return dynamic_cast<const families::AudioFamily&>(*require_tower(request.encoder, kSound).family);
}

class Sound final : public Input {
 public:
  /// Only a length, at the tower's rate.
  Sound(const Request& request, int64_t count) : family_(family_of(request)), count_(count) {
    if (count == 0) fail(Fault::kInput, "the recording is empty");
    windows_ = family_.windows_of(count);
    if (windows_.empty()) {
      fail(Fault::kInput,
           "at {:.1f} ms the recording is too short to give a row; pad it with silence",
           1000 * seconds_of(count));
    }
    plan_ = request.encoder.plan(
        require_tower(request.encoder, kSound), request.options, families::pieces_of(windows_),
        [&](auto& layout) { family_.lay_out(layout, request.options.token_limits()); });
    if (const int64_t used = windows_.back().samples.end(); used < count) {
      request.warn(
          fmt::format("this model hears only the first {:g} s, so the last {:.2f} s are "
                      "discarded; split the recording to keep them",
                      seconds_of(used), seconds_of(count - used)));
    }
  }

  Sound(const Request& request, std::vector<float> samples) : Sound(request, count_of(samples)) {
    samples_ = std::move(samples);
  }

  const runtime::Plan& plan() const override { return plan_; }

  void describe(percepta_plan_info& info) const override {
    info.modality = PERCEPTA_SOUND;
    info.seconds = seconds_of(count_);
    info.samples = count_;
    info.working_bytes = media::spectrogram_bytes(count_) + count_ * int64_t{sizeof(float)};
  }

  void describe(size_t index, percepta_piece& piece) const override {
    piece.role = PERCEPTA_ROLE_WINDOW;
    piece.left = seconds_of(windows_[index].samples.begin);
    piece.right = seconds_of(windows_[index].samples.end());
  }

  bool has_content() const override { return !samples_.empty(); }
  void add_content_to(Digest& digest) const override { digest.add(bytes()); }
  media::Prepared prepare(int threads) const override {
    return family_.log_mel(samples_, windows_, threads);
  }
  size_t decoded_bytes() const override { return bytes().size(); }
  void decode(std::byte* out) const override { std::ranges::copy(bytes(), out); }
  media::Image illustrate(const float* rows) const override {
    return illustrate_sound(plan_, windows_, samples_, rows);
  }

 private:
  static int64_t count_of(std::span<const float> samples) {
    if (!are_finite(samples)) fail(Fault::kInput, "some of its samples are infinite or NaN");
    return std::ssize(samples);
  }

  double seconds_of(int64_t samples) const {
    return media::seconds_of(samples, family_.sample_rate());
  }
  std::span<const std::byte> bytes() const { return std::as_bytes(std::span(samples_)); }

  const families::AudioFamily& family_;
  int64_t count_;
  families::AudioWindows windows_;
  runtime::Plan plan_;
  std::vector<float> samples_;
};

std::unique_ptr<Input> plan_file(const Request& request, Content& content) {
  if (!io::is_sound(content)) return nullptr;
  io::Recording recording =
      io::decode_sound(content, family_of(request).sample_rate(), request.limits.max_seconds);
  auto sound = std::make_unique<Sound>(request, std::move(recording.samples));
  for (const std::string& warning : recording.warnings) request.warn(warning);
  return sound;
}

}  // namespace

const FrontEnd kSound{.modality = PERCEPTA_SOUND,
                      .tower = runtime::TowerKind::kAudio,
                      .name = "sound",
                      .singular = "sound",
                      .plural = "sound",
                      .formats = io::kSoundFormats,
                      .holds_one = io::holds_sound,
                      .plan_content = plan_file};

std::unique_ptr<Input> plan_samples(const Request& request, const float* samples, int64_t count,
                                    int rate) {
  const int wanted = family_of(request).sample_rate();
  io::check_length(media::seconds_of(count, rate), request.limits.max_seconds);
  if (samples == nullptr)
    return std::make_unique<Sound>(request, io::resampled_count(count, rate, wanted));
  return std::make_unique<Sound>(
      request, rate == wanted ? std::vector(samples, samples + count)
                              : io::resample({samples, samples + count}, rate, wanted));
}

}  // namespace percepta::frontends

#include "frontends/video.h"

#include <cstring>

#include "base/numbers.h"
#include "frontends/illustration.h"
#include "io/isolated.h"
#include "io/video.h"
#include "media/frame_stream.h"

namespace percepta::frontends {

namespace {

using families::VideoRule;
using runtime::Track;

constexpr int64_t kMostTaken = int64_t{1} << 14;

class GivenFrames final : public media::Clip {
 public:
  GivenFrames(std::vector<ImageView> frames, std::span<const double> times, double end)
      : frames_(std::move(frames)),
        header_{frames_.front().size, {times.begin(), times.end()}, end} {}

  const Header& header() const override { return header_; }
  int64_t keyframe_of(int64_t frame) const override { return frame; }
  int64_t frames_decoded_for(int64_t /*frame*/) const override { return 1; }

  std::unique_ptr<media::FrameReader> reader() const override {
    struct Reader final : media::FrameReader {
      std::span<const ImageView> all;

      explicit Reader(std::span<const ImageView> frames) : all(frames) {}
      void read(std::span<const int64_t> frames, const Take& take,
                const std::atomic<bool>& /*stops*/) override {
        for (const int64_t frame : frames) take(all[frame], false);
      }
    };
    return std::make_unique<Reader>(frames_);
  }

  void add_to(Digest& digest, std::span<const int64_t> frames) const override {
    for (const int64_t frame : frames) digest.add(frames_[frame]);
  }

 private:
  std::vector<ImageView> frames_;
  Header header_;
};

/// The frames that a model is shown.
struct Selection {
  std::vector<percepta_frame> frames;
  double seconds = 0;
  std::optional<double> rate;
};

Selection select_frames(const media::Clip::Header& clip, const VideoRule& rule,
                        const runtime::InputOptions& options, bool is_preselected) {
  const VideoRule::Form& form = rule.form();
  int64_t most = std::numeric_limits<int>::max();
  if (options.token_limits().most && form.fewest_rows > 0)
    most =
        std::max<int64_t>(*options.token_limits().most / form.fewest_rows, 1) * form.frames_a_piece;

  Selection selection;
  families::Sampling sampling = options.sampling();
  if (is_preselected && !sampling.fps &&
      std::ssize(clip.times) <= std::min<int64_t>(most, sampling.most_frames.value_or(most))) {
    for (const double time : clip.times)
      selection.frames.push_back({std::ssize(selection.frames), time});
    selection.seconds = media::end_of(clip.times, clip.end, 0);
    return selection;
  }
  const auto timeline = media::Timeline::of(clip.times, clip.end, clip.stated_rate);
  VideoRule::Ticks ticks = rule.sample(timeline, sampling);
  if (std::ssize(ticks) > most) {
    sampling.most_frames = static_cast<int>(most);
    ticks = rule.sample(timeline, sampling);
  }
  ticks.resize(std::min<size_t>(ticks.size(), kMostTaken + 1));  // Enough to be refused.
  for (const int64_t tick : ticks) {
    selection.frames.push_back(
        {timeline.frame_at(tick, clip.times), clip.times.front() + timeline.time_of(tick)});
  }
  selection.seconds = clip.times.front() + timeline.seconds();
  selection.rate =
      static_cast<double>(ticks.size()) / static_cast<double>(timeline.ticks) * timeline.rate;
  return selection;
}

/// A limit on tokens is on the whole clip, unless its frames are pictures by themselves.
families::TokenLimits share_of(families::TokenLimits limits, const VideoRule& rule, int pieces) {
  if (rule.form().fewest_rows == 0) return limits;
  if (limits.most) limits.most = std::max(*limits.most / pieces, 1);
  if (limits.least)
    limits.least = std::min(ceil_div(*limits.least, pieces), limits.most.value_or(INT32_MAX));
  return limits;
}

class Video final : public Input {
 public:
  enum class Source { kFile, kFrames, kSizes };

  Video(const PlanContext& context, std::unique_ptr<const media::Clip> clip, Source source)
      : clip_(std::move(clip)),
        recipe_(clip_->header().size),
        has_content_(source != Source::kSizes),
        budget_(context.encoder.scheduler().budget()),
        threads_(context.encoder.options().threads),
        warnings_(context.warnings) {
    const families::Tower& tower = require_tower(context.encoder, kVideo);
    const VideoRule& rule = *tower.video;
    selection_ = select_frames(clip_->header(), rule, context.options, source != Source::kFile);
    const int64_t taken = std::ssize(selection_.frames);
    if (taken > kMostTaken) {
      fail(Fault::kInput,
           "more than {} of its frames would be taken; lower the rate, or limit the frames",
           kMostTaken);
    }
    // A model that pools several frames gets them in runs that are as equal as can be.
    const int64_t in_a_run =
        context.options.pool
            ? ceil_div(taken, ceil_div(taken, int64_t{rule.form().frames_a_vector}))
            : 1;
    const int64_t frames_together = rule.form().frames_a_piece;
    frames_a_piece_ = static_cast<int>(std::max(in_a_run, frames_together));
    families::Sampled sampled{{}, selection_.seconds, selection_.rate};
    for (int64_t i = 0; i < round_up(taken, frames_together); ++i) {
      const auto [number, time] = selection_.frames[std::min(i, taken - 1)];
      numbers_.push_back(number);
      sampled.times.push_back(time);
    }
    const int64_t frames = std::ssize(numbers_);
    rule.resize(
        recipe_, taken,
        share_of(context.options.token_limits(), rule, static_cast<int>(frames / frames_together)));
    std::vector<nn::Piece> pieces;
    for (int64_t first = 0; first < frames; first += frames_a_piece_) {
      pieces.push_back(
          {.size = recipe_.cutouts().front().size(),
           .frames = static_cast<int>(std::min<int64_t>(frames_a_piece_, frames - first))});
    }
    plan_ = context.encoder.plan(tower, context.options, std::move(pieces),
                                 [&](auto& layout) { rule.lay_out(sampled, layout); });
    for (const std::string& warning : clip_->header().warnings) warnings_->add(warning);
  }

  const runtime::Plan& plan() const override { return plan_; }

  void describe(percepta_plan_info& info) const override {
    info.modality = PERCEPTA_VIDEO;
    info.picture_width = size().width;
    info.picture_height = size().height;
    info.seconds = selection_.seconds;
    info.frame_count = selection_.frames.size();
    info.clip_frames = std::ssize(clip_->header().times);
    info.working_bytes = frame_plan().bytes(threads_);
    const int64_t pixels = std::max(size().area(), clip_->header().largest_area);
    info.preparing_flops = kFlopsPerFramePixel * static_cast<double>(pixels) *
                           static_cast<double>(frame_plan().frames_decoded());
  }

  void describe(size_t index, percepta_piece& piece) const override {
    const media::Region& region = recipe_.cutouts().front().canvas.region;
    piece.role = PERCEPTA_ROLE_FRAMES;
    piece.left = region.x;
    piece.top = region.y;
    piece.right = region.x + region.width;
    piece.bottom = region.y + region.height;
    piece.time = selection_.frames[index * frames_a_piece_].time;
  }

  std::span<const percepta_frame> frames() const override { return selection_.frames; }
  bool has_content() const override { return has_content_; }

  void add_content_to(Digest& digest) const override {
    digest.add_numbers({size().width, size().height, std::ssize(numbers_)});
    digest.add(std::as_bytes(std::span(numbers_)));
    clip_->add_to(digest, numbers_);
  }

  /// A clip decodes on threads of its own, beside the team's, and on as many as the encoder has.
  media::Prepared prepare(int /*threads*/,
                          const std::atomic<bool>& /*is_cancelled*/) const override {
    return {.stream = frame_plan().start(threads_)};
  }

  /// A stream holds its decoders while other tasks run, so it must wait for memory to start.
  bool prepares_in_background() const override { return true; }

  size_t decoded_bytes() const override { return selection_.frames.size() * size().area() * kRgb; }

  void decode(std::byte* out) const override {
    const size_t line = size_t{kRgb} * size().width;
    read_frames(*clip_, std::span(numbers_).first(selection_.frames.size()),
                [&](size_t /*index*/, ImageView pixels) {
                  for (int y = 0; y < pixels.size.height; ++y, out += line)
                    std::memcpy(out, pixels.at(0, y), line);
                });
  }

  media::Image illustrate(const float* rows) const override {
    return illustrate_video(plan_, frame_plan(), rows);
  }

 private:
  Size size() const { return recipe_.picture(); }

  media::FramePlan frame_plan() const {
    const auto on_damage = [this](int64_t frame) {
      warnings_->add(
          fmt::format("it is damaged, so its frame at {:.2f} s, and perhaps later ones, are "
                      "encoded with the errors concealed, as a player would show them",
                      clip_->header().times[frame]));
    };
    return {*clip_, recipe_, numbers_, frames_a_piece_, budget_, on_damage};
  }

  std::unique_ptr<const media::Clip> clip_;
  media::Recipe recipe_;
  bool has_content_;
  int64_t budget_;
  int threads_;
  std::shared_ptr<runtime::Warnings> warnings_;
  int frames_a_piece_ = 1;
  Selection selection_;
  std::vector<int64_t> numbers_;  ///< Of each piece's frames in turn.
  runtime::Plan plan_;
};

/// A model that cannot take a video's frames hears its sound, if it has a tower for that.
bool is_heard(const PlanContext& context) {
  if (context.options.track != Track::kAuto) return context.options.track == Track::kSound;
  if (find_tower(context.encoder, kSound) == nullptr) return false;
  const families::Tower* of_video = context.encoder.tower(kVideo.tower);
  return of_video == nullptr || !(of_video->video || of_video->video_failure);
}

std::unique_ptr<Input> plan_video_file(const PlanContext& context, Content& content) {
  // A file is offered here before it is taken for a recording, so this guards those too.
  io::try_container_in_child(content, context.is_cancelled);
  const bool is_animation = context.options.track == Track::kVideo && io::is_animation(content);
  if (is_heard(context) || !(is_animation || io::has_video(content))) return nullptr;
  require_tower(context.encoder, kVideo);
  const media::ClipLimits limits{context.limits.max_seconds, context.limits.max_pixels};
  const media::Rendering rendering = rendering_of(context.encoder, context.options);
  return std::make_unique<Video>(
      context,
      is_animation ? io::open_animation(content, limits, rendering)
                   : io::open_video(content, limits, rendering.background, context.is_cancelled),
      Video::Source::kFile);
}

}  // namespace

const FrontEnd kVideo{.modality = PERCEPTA_VIDEO,
                      .tower = runtime::TowerKind::kVision,
                      .name = "video",
                      .singular = "a video",
                      .plural = "video",
                      .formats = io::kVideoFormats,
                      .holds_one = io::holds_video,
                      .plan_content = plan_video_file};

std::unique_ptr<Input> plan_frames(const PlanContext& context, std::vector<ImageView> frames,
                                   std::span<const double> times, double end) {
  if (frames.empty()) fail(Fault::kInput, "the video has no frames");
  const auto is_time = [](double time) { return time >= 0 && std::isfinite(time); };
  if (!std::ranges::all_of(times, is_time) || !std::ranges::is_sorted(times))
    fail(Fault::kInput,
         "the frames' times must be in seconds, not negative, and in ascending order");
  if (end != 0 && !(is_time(end) && end >= times.back()))
    fail(Fault::kInput, "the video cannot end at {} s, since its last frame is at {} s", end,
         times.back());
  media::ClipLimits{context.limits.max_seconds}.check(std::max(end, times.back()),
                                                      std::ssize(frames));
  media::check_picture_size(frames.front().size, context.limits.max_pixels);
  const auto source =
      frames.front().data != nullptr ? Video::Source::kFrames : Video::Source::kSizes;
  return std::make_unique<Video>(
      context, std::make_unique<GivenFrames>(std::move(frames), times, end), source);
}

}  // namespace percepta::frontends

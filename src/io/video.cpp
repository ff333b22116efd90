#include "io/video.h"

extern "C" {
#include <libavutil/imgutils.h>
}

#include <algorithm>

#include "base/error.h"
#include "io/video_decoder.h"
#include "io/video_pixels.h"

namespace percepta::io {
namespace {

using ffmpeg::Quiet;

/// These are MP4 within, but hold sound or a Canon camera's raw picture.
bool is_of_another_brand(const Content& content) {
  std::string start(8, ' ');
  content.read(4, std::ssize(start), start.data());
  return start == "ftypM4A " || start == "ftypM4B " || start == "ftypcrx ";
}

class VideoFile final : public media::Clip {
 public:
  VideoFile(const Content& content, const media::ClipLimits& limits, media::Colour background)
      : content_(content.for_later()),
        max_pixels_(limits.max_pixels),
        background_(background),
        index_(index_of(content, limits, header_)) {
    VideoDecoder decoder(content, index_, max_pixels_);
    const auto describe = [&](AVFrame& frame, bool /*is_damaged*/) {
      display_ = {decoder.track().container(), decoder.track().stream(), frame};
      header_.size = display_.upright();
      media::check_picture_size(header_.size, max_pixels_);
      constexpr int64_t kUsualReferences = 10;
      const int frame_bytes = av_image_get_buffer_size(static_cast<AVPixelFormat>(frame.format),
                                                       frame.width, frame.height, 1);
      header_.decoding_bytes = kUsualReferences * frame_bytes + 2 * header_.size.area() * kRgb;
      if (frame.color_trc == AVCOL_TRC_SMPTE2084 || frame.color_trc == AVCOL_TRC_ARIB_STD_B67) {
        header_.warnings.emplace_back(
            "it is in HDR, which is not tone-mapped, so the model sees it pale; convert it to SDR "
            "if its colours matter");
      }
    };
    decoder.decode(std::array<int64_t, 1>{0}, describe, false);
  }

  const Header& header() const override { return header_; }
  int64_t keyframe_of(int64_t frame) const override { return index_.keyframe_of(frame); }
  std::unique_ptr<media::FrameReader> reader() const override {
    return std::make_unique<Reader>(*this);
  }
  void add_to(Digest& digest, std::span<const int64_t> /*frames*/) const override {
    digest.add(content_());
  }

 private:
  class Reader final : public media::FrameReader {
   public:
    explicit Reader(const VideoFile& file)
        : decoder_(file.content_(), file.index_, file.max_pixels_),
          converter_(file.display_, file.background_) {}

    void read(std::span<const int64_t> frames, const Take& take,
              const std::atomic<bool>& stops) override {
      decoder_.decode(
          frames, [&](AVFrame& frame, bool is_damaged) { take(converter_(frame), is_damaged); },
          stops);
    }

   private:
    Quiet quiet_;
    VideoDecoder decoder_;
    FrameConverter converter_;
  };

  static VideoIndex index_of(const Content& content, const media::ClipLimits& limits,
                             Header& header) {
    VideoTrack track(content);
    const Size stated{track.stream().codecpar->width, track.stream().codecpar->height};
    if (stated.area() > 0) media::check_picture_size(stated, limits.max_pixels);
    return {track, limits, header};
  }

  std::function<Content()> content_;
  int64_t max_pixels_;
  media::Colour background_;
  Header header_;
  VideoIndex index_;
  Display display_;
};

}  // namespace

bool has_video(const Content& content) {
  const Quiet quiet;
  const AVInputFormat* format = ffmpeg::Input(content).probe().format;
  if (format == nullptr || is_of_another_brand(content)) return false;
  const std::string_view name = format->name;
  if (!name.starts_with("mov") && !name.starts_with("matroska")) return false;
  const ffmpeg::Input input(content);
  return VideoTrack::find(*input.open()) != nullptr;
}

bool holds_video(const Content& content) try {
  const Quiet quiet;
  return ffmpeg::Input(content).probe().is_certain && has_video(content);
} catch (const Failure&) {
  return true;
}

std::unique_ptr<media::Clip> open_video(const Content& content, const media::ClipLimits& limits,
                                        media::Colour background) {
  const Quiet quiet;
  return std::make_unique<VideoFile>(content, limits, background);
}

}  // namespace percepta::io

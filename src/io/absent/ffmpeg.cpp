// Takes the place of FFmpeg in a build without it.
#include "base/error.h"
#include "io/picture.h"
#include "io/sound.h"
#include "io/video.h"

namespace percepta::io {
namespace {

constexpr std::string_view kRemedy = "configure it with -DPERCEPTA_IO=ON -DPERCEPTA_FFMPEG=ON";

/// A file is offered here only once it has been found to be no picture. It fails alone.
[[noreturn]] void refuse_file() {
  fail(Fault::kInput, "this is not an image ({}), and this build cannot decode audio or video; {}",
       kPictureFormats, kRemedy);
}

}  // namespace

// NOLINTBEGIN(readability-named-parameter)
bool holds_sound(const Content&) { return false; }
bool holds_video(const Content&) { return false; }
bool has_cancelling_channels(const Content&) { return false; }
bool needs_more_than_decoding(const Content&) { return false; }
std::string date_of_recording(const Content&) { return ""; }
int sound_track_count(const Content&) { return 0; }
bool is_mp4(const Content&) { return false; }
void open_container(const Content&) { refuse_file(); }
bool is_sound(const Content&) { refuse_file(); }
bool has_video(const Content&) { refuse_file(); }
Recording decode_sound(const Content&, int, double, const CancelFlag&) { refuse_file(); }
SoundLength measure_sound(const Content&, int, double, const CancelFlag&) { refuse_file(); }
std::unique_ptr<media::Clip> open_video(const Content&, const media::ClipLimits&,
                                        const media::Background&, const CancelFlag&) {
  refuse_file();
}
std::vector<float> resample(std::span<const float>, int, int) {
  fail(Fault::kArgument, "this build cannot resample audio; {}", kRemedy);
}
// NOLINTEND(readability-named-parameter)

}  // namespace percepta::io

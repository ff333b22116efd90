// Takes the place of this layer in a build without its libraries.
#include "base/error.h"
#include "io/hub.h"
#include "io/picture.h"
#include "io/sound.h"
#include "io/video.h"

namespace percepta::io {
namespace {

[[noreturn]] void refuse(std::string_view action) {
  fail(Fault::kArgument, "this build cannot {}; configure it with -DPERCEPTA_IO=ON", action);
}

}  // namespace

// NOLINTBEGIN(readability-named-parameter,performance-unnecessary-value-param,readability-convert-member-functions-to-static)
bool is_picture(const Content&) { refuse("decode files"); }
std::optional<PictureHeader> read_picture_header(const Content&) { refuse("decode files"); }
media::Image decode_picture(const Content&, media::Colour, int) { refuse("decode files"); }
std::string encode_png(const media::Image&) { refuse("write pictures"); }
bool is_sound(const Content&) { refuse("decode files"); }
bool holds_sound(const Content&) { refuse("decode files"); }
bool has_video(const Content&) { refuse("decode files"); }
bool holds_video(const Content&) { refuse("decode files"); }
bool is_animation(const Content&) { refuse("decode files"); }
std::unique_ptr<media::Clip> open_video(const Content&, const media::ClipLimits&, media::Colour) {
  refuse("decode files");
}
std::unique_ptr<media::Clip> open_animation(const Content&, const media::ClipLimits&,
                                            media::Colour) {
  refuse("decode files");
}
Recording decode_sound(const Content&, int, double) { refuse("decode files"); }
std::vector<float> resample(std::span<const float>, int, int) { refuse("resample sound"); }
void with_repository(const HubRequest&, const std::function<void(const HubFiles&)>&) {
  refuse("fetch models");
}
// NOLINTEND(readability-named-parameter,performance-unnecessary-value-param,readability-convert-member-functions-to-static)

}  // namespace percepta::io

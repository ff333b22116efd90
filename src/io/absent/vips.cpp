// Takes the place of libvips in a build without it.
#include "base/error.h"
#include "io/document.h"
#include "io/isolated.h"
#include "io/picture.h"
#include "io/video.h"

namespace percepta::io {
namespace {

[[noreturn]] void refuse(std::string_view action) {
  fail(Fault::kArgument, "this build cannot {}; configure it with -DPERCEPTA_IO=ON", action);
}

}  // namespace

// NOLINTBEGIN(readability-named-parameter)
bool is_picture(const Content&) { refuse("decode files"); }
std::optional<PictureHeader> read_picture_header(const Content&, const media::Rendering&) {
  refuse("decode files");
}
void read_picture(const Content&, const media::Rendering&, int, const UsePicture&) {
  refuse("decode files");
}
std::string encode_png(const media::Image&) { refuse("write images"); }
std::string encode_jpeg(const media::Image&) { refuse("write images"); }
std::unique_ptr<Document> Document::open(const Content&, const CancelFlag&) {
  refuse("decode files");
}
void isolate(const std::optional<Isolation>&) { refuse("decode files"); }
void try_container_in_child(const Content&, const CancelFlag&) { refuse("decode files"); }
void answer_parent() { refuse("decode files"); }
bool is_document(const Content&) { refuse("decode files"); }
bool is_animation(const Content&) { refuse("decode files"); }
std::unique_ptr<media::Clip> open_animation(const Content&, const media::ClipLimits&,
                                            const media::Rendering&) {
  refuse("decode files");
}
// NOLINTEND(readability-named-parameter)

}  // namespace percepta::io

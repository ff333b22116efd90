#include "store/dates.h"

#include "base/date.h"
#include "io/picture.h"
#include "io/sound.h"
#include "io/video.h"
#include "store/paths.h"

namespace percepta::store {
namespace {

std::string stated_date(const Content& content) try {
  if (std::optional<io::PictureHeader> header = io::read_picture_header(content))
    return std::move(header->date);
  return io::is_sound(content) ? io::date_of_recording(content) : "";
} catch (const Failure&) {
  return "";  // Encoding the file names its damage.
}

}  // namespace

std::string date_of_file(const std::string& path, const Content& content) {
  constexpr int64_t kNanoseconds = 1'000'000'000;
  if (std::string date = stated_date(content); !date.empty()) return date;
  return local_date(os::status_of(path).value_or(os::FileStatus()).modified / kNanoseconds);
}

std::string date_of_file(const std::string& path) try {
  return Stamp::of(path).is_file() ? date_of_file(path, Content::of_file(path)) : "";
} catch (const Failure&) {
  return "";
}

}  // namespace percepta::store

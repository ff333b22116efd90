#include "io/vips.h"

#include <atomic>
#include <memory>
#include <sstream>

#include "base/error.h"
#include "os/os.h"

namespace percepta::io {
namespace {

gint64 read(VipsSource* /*source*/, void* out, gint64 capacity, Cursor* cursor) {
  return cursor->read(out, capacity);
}

gint64 seek(VipsSource* /*source*/, gint64 offset, int whence, Cursor* cursor) {
  return cursor->seek(offset, whence);
}

/// Empties libvips's buffer of errors, and returns the first line that is from a decoder.
std::string take_decoders_error() {
  const std::unique_ptr<char, decltype(&g_free)> text(vips_error_buffer_copy(), g_free);
  // A line starts with its author's class. The source complains even of a whole file, whose end
  // libheif finds by seeking past it.
  const std::string_view source = vips_nickname_find(VIPS_TYPE_SOURCE_CUSTOM);
  std::istringstream lines(text.get());
  for (std::string line; std::getline(lines, line);) {
    if (!line.starts_with(source)) return line;
  }
  return {};
}

/// Notices whether any other call to libvips overlaps this object's lifetime.
class Call {
 public:
  Call() : before_(counts.fetch_add(kStarted + 1)) {}
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call() { --counts; }

  bool is_alone() const { return before_ % kStarted == 0 && counts == before_ + kStarted + 1; }

 private:
  static constexpr uint64_t kStarted = uint64_t{1} << 32U;
  /// The high half counts the calls that have started, and the low half those that are running.
  static inline std::atomic<uint64_t> counts = 0;
  uint64_t before_;
};

}  // namespace

void start_vips() {
  static const bool kStarted = [] {
    g_log_set_handler(
        "VIPS", G_LOG_LEVEL_WARNING, [](const gchar*, GLogLevelFlags, const gchar*, gpointer) {},
        nullptr);
    if (vips_init("percepta") != 0) return false;
    // No operation ever comes again, and the cache would hold 100 MB of earlier pictures' lines.
    vips_cache_set_max(0);
    // With several threads, 8.14 now and then loses a decoder's error. 8.18 does not.
    if (vips_version(0) == 8 && vips_version(1) < 18) vips_concurrency_set(1);
    return true;
  }();
  if (!kStarted) fail(Fault::kInternal, "libvips does not start: {}", vips_error_buffer());
}

std::optional<VipsFailure> try_with_vips(const std::function<void()>& body) {
  start_vips();
  const Call call;
  vips_error_clear();
  try {
    body();
    return std::nullopt;
  } catch (const vips::VError&) {
    const std::string message = take_decoders_error();
    return VipsFailure{call.is_alone() ? message : ""};
  }
}

void read_with_vips(const std::function<void()>& body) {
  if (try_with_vips(body)) fail_as_damaged_picture();
}

void fail_as_damaged_picture() {
  fail(Fault::kInput, "the image is damaged or truncated; get a complete copy");
}

void claim_vips_threads() {
  static std::atomic<int64_t> owner = 0;
  int64_t earlier = 0;
  if (owner.compare_exchange_strong(earlier, os::process_id()) || earlier == os::process_id())
    return;
  fail(Fault::kArgument,
       "libvips needs its threads for this kind of image, and a forked process does not inherit "
       "them; start processes with spawn or forkserver, or give pixels instead of files");
}

std::string_view profile_of(const vips::VImage& image) {
  if (image.get_typeof(VIPS_META_ICC_NAME) == 0) return {};
  size_t size = 0;
  const void* const data = image.get_blob(VIPS_META_ICC_NAME, &size);
  return {static_cast<const char*>(data), size};
}

VipsInput::VipsInput(const Content& content)
    : cursor_(content), source_(VIPS_SOURCE(vips_source_custom_new())) {
  g_signal_connect(source_.get_source(), "read", G_CALLBACK(read), &cursor_);
  g_signal_connect(source_.get_source(), "seek", G_CALLBACK(seek), &cursor_);
}

VipsInput::~VipsInput() { g_signal_handlers_disconnect_by_data(source_.get_source(), &cursor_); }

}  // namespace percepta::io

#include "io/vips.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <mutex>
#include <shared_mutex>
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

std::string first_cause() {
  const std::unique_ptr<char, decltype(&g_free)> text(vips_error_buffer_copy(), g_free);
  std::istringstream lines(text.get());
  for (std::string line; std::getline(lines, line);) {
    // libheif finds a file's end by seeking past it.
    if (line.find("bad seek") == std::string::npos) return line;
  }
  return "libvips names no cause";
}

[[noreturn]] void report(const std::string& cause) {
  const auto says = [&](const char* words) { return cause.find(words) != std::string::npos; };
  if (says("Too many auxiliary image references")) {
    fail(Fault::kInput,
         "this HEIC is laid out as by iOS 18, which the installed libheif is too old for; use "
         "libheif 1.19 or later, or save it as JPEG");
  }
  if (says("exceeds the maximum image size")) {
    fail(Fault::kInput,
         "the installed libvips and libheif refuse a picture of this size ({}); use libvips 8.18 "
         "or later, or save it as JPEG",
         cause);
  }
  // libjpeg says "Unsupported marker" of any stray bytes. The last two are TIFFs of 12 and 64 bits.
  constexpr std::array kUnsupported{
      "nsupported",         "not supported",         "not implemented",     "not configured",
      "No decoding plugin", "whole number of bytes", "samples out of range"};
  if (std::ranges::any_of(kUnsupported, says) && !says("marker")) {
    fail(Fault::kInput, "libvips cannot read this kind of picture ({}); save it as PNG or JPEG",
         cause);
  }
  fail(Fault::kInput, "the picture is damaged or cut short ({}); get a whole copy", cause);
}

}  // namespace

void start_vips() {
  static const bool kStarted = [] {
    g_log_set_handler(
        "VIPS", G_LOG_LEVEL_WARNING, [](const gchar*, GLogLevelFlags, const gchar*, gpointer) {},
        nullptr);
    if (vips_init("percepta") != 0) return false;
    // With several threads, 8.14 now and then loses a decoder's error. 8.18 does not.
    if (vips_version(0) == 8 && vips_version(1) < 18) vips_concurrency_set(1);
    return true;
  }();
  if (!kStarted) fail(Fault::kInternal, "libvips does not start: {}", vips_error_buffer());
}

void read_with_vips(const std::function<void()>& body) {
  static std::shared_mutex using_error_buffer;
  start_vips();
  try {
    const std::shared_lock beside_others(using_error_buffer);
    return body();
  } catch (const vips::VError&) {  // NOLINT(bugprone-empty-catch): the cause is found below.
  }
  // All threads write their errors into one buffer, so only a run by itself can trust it.
  const std::unique_lock alone(using_error_buffer);
  vips_error_clear();
  try {
    body();
  } catch (const vips::VError&) {
    report(first_cause());
  }
}

void claim_vips_threads() {
  static std::atomic<int64_t> owner = 0;
  int64_t earlier = 0;
  if (owner.compare_exchange_strong(earlier, os::process_id()) || earlier == os::process_id())
    return;
  fail(Fault::kArgument,
       "libvips cannot work in a child of fork once its parent has decoded a picture; start "
       "processes with spawn or forkserver, or give pixels instead of files");
}

VipsInput::VipsInput(const Content& content)
    : cursor_(content), source_(VIPS_SOURCE(vips_source_custom_new())) {
  g_signal_connect(source_.get_source(), "read", G_CALLBACK(read), &cursor_);
  g_signal_connect(source_.get_source(), "seek", G_CALLBACK(seek), &cursor_);
}

VipsInput::~VipsInput() { g_signal_handlers_disconnect_by_data(source_.get_source(), &cursor_); }

}  // namespace percepta::io

// Calling libvips, whose errors and threads belong to the whole process.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vips/vips8>

// A libvips that keeps its old interface defines this name, which is also one of ours.
#undef Rect

#include "base/content.h"

namespace percepta::io {

void start_vips();

struct VipsFailure {
  /// libvips's own message. It is empty if another thread was using libvips meanwhile, since all
  /// threads write to one buffer, and the message might then be about another file.
  std::string message;
};

/// Runs `body`, which calls libvips, and returns the failure if libvips reports one.
std::optional<VipsFailure> try_with_vips(const std::function<void()>& body);

/// Runs `body` on a format of which libvips reads every kind, so that a failure means damage.
void read_with_vips(const std::function<void()>& body);

[[noreturn]] void fail_as_damaged_picture();

/// Must precede any call for which libvips starts threads. It fails in a child of fork whose parent
/// has started them, where libvips would wait for ever for threads that are not there.
void claim_vips_threads();

/// The image's ICC profile, which is empty if it has none.
std::string_view profile_of(const vips::VImage& image);

/// Content as libvips reads it.
class VipsInput {
 public:
  explicit VipsInput(const Content& content);
  VipsInput(const VipsInput&) = delete;
  VipsInput& operator=(const VipsInput&) = delete;
  ~VipsInput();

  const vips::VSource& get() const { return source_; }

 private:
  Cursor cursor_;
  vips::VSource source_;
};

}  // namespace percepta::io

// Calling libvips, whose errors and threads belong to the whole process.
#pragma once

#include <functional>
#include <vips/vips8>

#include "base/content.h"

namespace percepta::io {

void start_vips();

/// Turns libvips's failure into one that names its real cause. `body` may be called twice.
void read_with_vips(const std::function<void()>& body);

/// Before anything that computes pixels. Fails in a child of fork whose parent has done so, where
/// libvips would wait for ever for threads that are not there.
void claim_vips_threads();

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

// An input of any kind, once it is planned.
#pragma once

#include <deque>
#include <mutex>
#include <span>

#include "base/digest.h"
#include "media/image.h"
#include "percepta/percepta.h"
#include "runtime/encoder.h"

namespace percepta::frontends {

/// Larger inputs are refused.
struct InputLimits {
  int64_t max_pixels = media::kMaxPixels;
  double max_seconds = 4 * 3600;
};

/// Of one input. Some arise only while it is encoded, on other threads.
class Warnings {
 public:
  void add(std::string_view message) {
    const std::scoped_lock lock(mutex_);
    messages_.emplace_back(message);
  }
  /// Null past the last.
  const char* at(size_t index) const {
    const std::scoped_lock lock(mutex_);
    return index < messages_.size() ? messages_[index].c_str() : nullptr;
  }

 private:
  mutable std::mutex mutex_;
  std::deque<std::string> messages_;  ///< They never move.
};

/// All that a front end plans with, besides the input itself.
struct Request {
  const runtime::Encoder& encoder;
  const runtime::InputOptions& options;
  const InputLimits& limits;
  const std::string& name;
  std::shared_ptr<Warnings> warnings = std::make_shared<Warnings>();

  void warn(std::string_view message) const { warner()(message); }
  /// The same for later, as long as the encoder lives.
  std::function<void(std::string_view)> warner() const {
    return [&engine = encoder.options(), of = name, kept = warnings](std::string_view message) {
      kept->add(message);
      if (engine.logs_input_warnings)
        engine.log(LogLevel::kWarning, fmt::format("{}: {}", of, message));
    };
  }
};

/// It never changes once it is made, and so is safe from several threads.
class Input {
 public:
  virtual ~Input() = default;

  virtual const runtime::Plan& plan() const = 0;
  /// Sets the modality, the fields that are about this kind of input, and in `working_bytes` what
  /// its content, decoding and preparing take.
  virtual void describe(percepta_plan_info& info) const = 0;
  /// Sets the role, and what the piece shows of the input.
  virtual void describe(size_t index, percepta_piece& piece) const = 0;
  /// Those that were taken of a clip.
  virtual std::span<const percepta_frame> frames() const { return {}; }

  /// False if there is only a size. Nothing below may then be called.
  virtual bool has_content() const = 0;
  virtual void add_content_to(Digest& digest) const = 0;
  /// The result may point into this input.
  virtual media::Prepared prepare(int threads) const = 0;
  /// The content as preprocessing receives it.
  virtual size_t decoded_bytes() const = 0;
  virtual void decode(std::byte* out) const = 0;
  /// What the model saw, for people.
  virtual media::Image illustrate(const float* rows) const = 0;
};

}  // namespace percepta::frontends

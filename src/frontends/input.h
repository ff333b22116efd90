// An input of any kind, once it is planned.
#pragma once

#include <span>

#include "base/cancellation.h"
#include "base/digest.h"
#include "media/image.h"
#include "percepta/percepta.h"
#include "runtime/encoder.h"

namespace percepta::frontends {

/// Larger inputs are refused.
struct InputLimits {
  int64_t max_pixels = media::kMaxPixels;
  double max_seconds = 4 * 3600;
  std::optional<double> max_read_seconds;  ///< The time that planning a file may take.
};

/// All that a front end plans with, besides the input itself.
struct PlanContext {
  const runtime::Encoder& encoder;
  const runtime::InputOptions& options;
  const InputLimits& limits;
  const std::string& name;
  const CancelFlag& is_cancelled = kNeverCancelled;  ///< It lasts only until planning ends.
  /// They may be added to for as long as the encoder lives.
  std::shared_ptr<runtime::Warnings> warnings =
      std::make_shared<runtime::Warnings>([&of = encoder.options(), input = name](auto message) {
        if (of.logs_input_warnings)
          of.log(LogLevel::kWarning, fmt::format("{}: {}", input, message));
      });

  void warn(std::string_view message) const { warnings->add(message); }
};

/// What decoding and preprocessing cost, in the operations that a tower does in the same time.
/// They are rough figures for one core, which does about 1e11 such operations a second.
inline constexpr double kFlopsPerPicturePixel = 1000;
inline constexpr double kFlopsPerFramePixel = 300;
inline constexpr double kFlopsPerSample = 2000;

/// An input never changes once it is made, and so is safe from several threads.
class Input {
 public:
  virtual ~Input() = default;

  virtual const runtime::Plan& plan() const = 0;
  /// Sets the modality, the fields that are about this kind of input, and in `working_bytes` and
  /// `preparing_flops` what its content, decoding and preprocessing take.
  virtual void describe(percepta_plan_info& info) const = 0;
  /// Sets the role, and what the piece shows of the input.
  virtual void describe(size_t index, percepta_piece& piece) const = 0;
  /// The frames that were taken of a clip.
  virtual std::span<const percepta_frame> frames() const { return {}; }
  /// The pages that were taken of a document.
  virtual std::span<const percepta_page> pages() const { return {}; }

  /// False if there is only a size. Nothing below may then be called.
  virtual bool has_content() const = 0;
  virtual void add_content_to(Digest& digest) const = 0;
  /// The result may point into this input.
  virtual media::Prepared prepare(int threads, const std::atomic<bool>& is_cancelled) const = 0;
  /// These two are as for a `runtime::Task`.
  virtual bool prepares_in_background() const { return false; }
  virtual bool has_raw_values() const { return false; }
  /// The content as preprocessing receives it.
  virtual size_t decoded_bytes() const = 0;
  virtual void decode(std::byte* out) const = 0;
  /// What the model saw, for people.
  virtual media::Image illustrate(const float* rows) const = 0;
};

}  // namespace percepta::frontends

// What jobs and searches need of an open model. The C interface implements it on an encoder.
#pragma once

#include <array>
#include <span>

#include "base/content.h"
#include "formats/settings.h"
#include "store/json.h"

namespace percepta::store {

/// The kinds of input that come in files. The numbers are those of the C interface.
enum class Kind { kPicture, kSound, kVideo };

inline constexpr std::array kKinds{Kind::kPicture, Kind::kSound, Kind::kVideo};

constexpr const char* name_of(Kind kind) {
  return std::array{"picture", "sound", "video"}.at(static_cast<size_t>(kind));
}

/// One planned input, which may then be encoded. Destroying it cancels that.
class Encoding {
 public:
  virtual ~Encoding() = default;

  virtual Kind kind() const = 0;
  /// The fields of the input's line in a manifest: `rows`, `width`, `prompt` and so on.
  virtual Json description() const = 0;
  /// Returns at once.
  virtual void start() = 0;
  virtual bool is_finished() const = 0;
  /// Waits for the rows. `progress` is told the share that is done, and may throw to cancel.
  virtual std::span<const float> rows(const std::function<void(double)>& progress) = 0;
};

class Model {
 public:
  virtual ~Model() = default;

  /// The model's name as it was given, and the absolute path if that names a file or a folder.
  virtual std::string name() const = 0;
  virtual std::string path() const = 0;
  /// Empty if no tower takes that kind of input.
  virtual std::string family(Kind kind) const = 0;
  /// The tower's `family`, a checksum of its `tensors`, and the `settings` that it read.
  virtual Json identity(Kind kind) const = 0;
  virtual uint64_t fingerprint() const = 0;
  /// The `precision`, and each option of an input by its name.
  virtual Json options() const = 0;
  virtual Json default_options() const = 0;

  /// All of the model's settings, and then all of its processor's.
  virtual std::span<const formats::Settings> settings() const = 0;
  /// The model's settings for video, in JSON.
  virtual std::string video_settings() const = 0;
  /// Reads the tower's tensors as they are stored, in the order of their names.
  virtual void read_tensors(Kind kind, const std::function<void(std::string_view)>& take) const = 0;

  /// Whether the header is that of something which the model encodes.
  virtual bool takes(const std::string& name, const Content& content) const = 0;
  virtual std::unique_ptr<Encoding> plan(const std::string& name, Content content) const = 0;
  /// Whether a further input would help to keep the device busy.
  virtual bool has_room() const = 0;
};

}  // namespace percepta::store

#pragma once

#include <functional>
#include <optional>

#include "formats/gguf.h"

namespace percepta::formats {

/// The metadata of a GGUF that is to be written.
class GgufKeys {
 public:
  GgufKeys() = default;
  /// All of the file's, each with the type that it has there.
  explicit GgufKeys(const Gguf& gguf);

  // A lone integer is unsigned, and those of a list are signed, as llama.cpp wants them.
  void set(const std::string& key, int value);
  void set(const std::string& key, float value);
  void set(const std::string& key, bool value);
  void set(const std::string& key, std::string_view value);
  void set(const std::string& key, const char* value) { set(key, std::string_view(value)); }
  void set(const std::string& key, const std::vector<int>& values);
  void set(const std::string& key, const std::vector<float>& values);
  void set(const std::string& key, const std::vector<bool>& values);

  /// The type and the value of each key, in the bytes of the file.
  const std::map<std::string, std::string>& stored() const { return stored_; }

 private:
  std::map<std::string, std::string> stored_;
};

/// A tensor that is to be written.
struct PendingTensor {
  std::string name;
  Shape shape;
  const Encoding* encoding = nullptr;
  /// Gives the values, in rows of a whole number of blocks. Safe from several threads.
  std::function<void(int64_t first_row, int64_t rows, float* out)> read;
  int64_t columns = 0;
  /// If it is in the same encoding, its bytes are copied instead.
  std::optional<Tensor> original;

  int64_t size() const;
};

/// What storing did to some values.
struct Distortion {
  double squared_error = 0;
  double squared_values = 0;

  void operator+=(const Distortion& other);
  double relative() const;
};

/// Returns each tensor's distortion, which is nothing for a copy. `progress` is told the share that
/// is written, and may throw. Fails if a value is not finite, or is too large for its encoding.
std::vector<Distortion> write_gguf(File& file, const GgufKeys& keys,
                                   const std::vector<PendingTensor>& tensors, int threads,
                                   const std::function<void(double)>& progress);

}  // namespace percepta::formats

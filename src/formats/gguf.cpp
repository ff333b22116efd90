#include "formats/gguf.h"

#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/numbers.h"
#include "formats/impostor.h"

namespace percepta::formats {
namespace {

using nlohmann::json;

/// Reads a header front to back, never believing a length that the file cannot hold.
class HeaderReader {
 public:
  HeaderReader(const File& file, MetadataLimit limit)
      : file_(file), size_(file.size()), limit_(limit) {}

  int64_t position() const { return position_; }

  /// Counts memory against the limit, since an item may take far more of it than of the file.
  void keep(int64_t items, int64_t bytes_each) {
    if (items > (limit_.bytes - kept_) / bytes_each) limit_.refuse(file_.path());
    kept_ += items * bytes_each;
  }

  template <class T>
  T number() {
    T value;
    std::memcpy(&value, take(sizeof value), sizeof value);
    return value;
  }

  /// A number of items, each at least a byte long.
  int64_t length() {
    const auto count = number<uint64_t>();
    require(count);
    return static_cast<int64_t>(count);
  }

  std::string text() {
    const int64_t size = length();
    return {take(size), static_cast<size_t>(size)};
  }

  json value(GgufType type, int depth = 0) {
    switch (type) {
      case GgufType::kU8:
        return number<uint8_t>();
      case GgufType::kI8:
        return number<int8_t>();
      case GgufType::kU16:
        return number<uint16_t>();
      case GgufType::kI16:
        return number<int16_t>();
      case GgufType::kU32:
        return number<uint32_t>();
      case GgufType::kI32:
        return number<int32_t>();
      case GgufType::kU64:
        return number<uint64_t>();
      case GgufType::kI64:
        return number<int64_t>();
      case GgufType::kF32:
        return number<float>();
      case GgufType::kF64:
        return number<double>();
      case GgufType::kBool:
        return number<uint8_t>() != 0;
      case GgufType::kString:
        return text();
      case GgufType::kArray:
        return array(depth);
    }
    damaged("a value of an unknown type");
  }

  [[noreturn]] void damaged(std::string_view found) const {
    fail(Fault::kModel, "{}: the header is damaged ({} near byte {}); download the file again",
         file_.path().string(), found, position_);
  }

 private:
  json array(int depth) {
    // Only a language model's vocabulary is longer, and no encoder needs that.
    constexpr int64_t kLongestKept = 4096;
    if (depth > 2) damaged("deeply nested lists");
    const auto type = number<GgufType>();
    const int64_t count = length();
    json items = count <= kLongestKept ? json::array() : json();
    if (items.is_array()) keep(count + 1, 4 * sizeof(json));
    for (int64_t i = 0; i < count; ++i) {
      json item = value(type, depth + 1);
      if (items.is_array()) items.push_back(std::move(item));
    }
    return items;
  }

  void require(uint64_t bytes) const {
    if (bytes > static_cast<uint64_t>(size_ - position_)) {
      fail(Fault::kModel, "{}: the file is truncated inside its header; download it again",
           file_.path().string());
    }
    if (position_ + static_cast<int64_t>(bytes) > limit_.bytes) limit_.refuse(file_.path());
  }

  const char* take(int64_t bytes) {
    constexpr int64_t kWindow = 1 << 16;
    require(bytes);
    if (position_ + bytes > window_start_ + std::ssize(window_)) {
      window_start_ = position_;
      window_.resize(std::min(std::max(bytes, kWindow), size_ - position_));
      file_.read_at(window_start_, std::ssize(window_), window_.data());
    }
    position_ += bytes;
    return window_.data() + (position_ - bytes - window_start_);
  }

  const File& file_;
  int64_t size_;
  MetadataLimit limit_;
  int64_t kept_ = 0;
  int64_t position_ = 0;
  std::string window_;
  int64_t window_start_ = 0;
};

Tensor read_tensor_entry(HeaderReader& header) {
  constexpr uint32_t kMaxAxes = 8;
  Tensor tensor;
  tensor.name = header.text();
  const auto axes = header.number<uint32_t>();
  if (axes > kMaxAxes) header.damaged("a tensor with too many axes");
  tensor.shape.resize(axes);
  std::generate(tensor.shape.rbegin(), tensor.shape.rend(),
                [&] { return header.number<int64_t>(); });
  const auto type = header.number<uint32_t>();
  tensor.encoding = encoding_of_gguf_type(type);
  tensor.type_name =
      tensor.encoding != nullptr ? tensor.encoding->name : fmt::format("GGUF type {}", type);
  tensor.offset = header.number<int64_t>();
  if (tensor.offset < 0 || tensor.offset > int64_t{1} << 56) header.damaged("an impossible offset");
  return tensor;
}

}  // namespace

Gguf read_gguf(const std::shared_ptr<const File>& file, MetadataLimit limit) {
  const std::filesystem::path& path = file->path();
  HeaderReader header(*file, limit);
  if (file->size() < 4 ||
      std::string_view(header.number<std::array<char, 4>>().data(), 4) != kGgufMagic) {
    refuse_impostor(*file);
    fail(Fault::kModel, "{}: not a GGUF file; give an mmproj file or, for a checkpoint, its folder",
         path.string());
  }
  if (const auto version = header.number<uint32_t>(); version != 2 && version != 3) {
    fail(Fault::kModel, "{}: GGUF version {} is not supported; convert it to little-endian 2 or 3",
         path.string(), version);
  }
  const int64_t tensor_count = header.length();
  const int64_t key_count = header.length();
  header.keep(tensor_count, sizeof(Tensors::value_type));
  header.keep(key_count, sizeof(Tensors::value_type));

  json values = json::object();
  std::map<std::string, Gguf::Extent> extents;
  for (int64_t i = 0; i < key_count; ++i) {
    const std::string key = header.text();
    const int64_t offset = header.position();
    values[key] = header.value(header.number<GgufType>());
    extents[key] = {offset, header.position() - offset};
  }
  Gguf gguf{Settings(std::move(values), path.string()), {}, file, std::move(extents)};

  for (int64_t i = 0; i < tensor_count; ++i) {
    const Tensor tensor = read_tensor_entry(header);
    if (!gguf.tensors.emplace(tensor.name, tensor).second) header.damaged("a repeated tensor");
  }
  const int64_t data =
      round_up(header.position(), gguf.metadata.count("general.alignment", kGgufAlignment));
  for (auto& [name, tensor] : gguf.tensors) {
    tensor.file = file;
    tensor.offset += data;
  }
  validate(gguf.tensors);
  return gguf;
}

}  // namespace percepta::formats

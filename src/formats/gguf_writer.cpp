#include "formats/gguf_writer.h"

#include <algorithm>

#include "base/error.h"
#include "base/numbers.h"
#include "base/parallel.h"

namespace percepta::formats {
namespace {

constexpr int64_t kChunk = 1 << 18;

template <class T>
std::string bytes_of(T number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

std::string counted(std::string_view text) { return bytes_of<uint64_t>(text.size()).append(text); }

template <class T>
std::string list_of(GgufType type, const std::vector<T>& values) {
  std::string bytes =
      bytes_of(GgufType::kArray) + bytes_of(type) + bytes_of<uint64_t>(values.size());
  for (const T value : values) bytes += bytes_of(value);
  return bytes;
}

std::string padding_after(int64_t bytes) {
  std::string zeros(round_up(bytes, kGgufAlignment) - bytes, '\0');
  return zeros;
}

std::string header_of(const GgufKeys& keys, const std::vector<PendingTensor>& tensors) {
  constexpr uint32_t kVersion = 3;
  std::string header = std::string(kGgufMagic) + bytes_of(kVersion) +
                       bytes_of<uint64_t>(tensors.size()) +
                       bytes_of<uint64_t>(keys.stored().size());
  for (const auto& [key, value] : keys.stored()) header += counted(key) + value;
  int64_t offset = 0;
  for (const PendingTensor& tensor : tensors) {
    header += counted(tensor.name) + bytes_of<uint32_t>(tensor.shape.size());
    std::for_each(tensor.shape.rbegin(), tensor.shape.rend(),
                  [&](int64_t length) { header += bytes_of(length); });
    header += bytes_of(tensor.encoding->gguf_type) + bytes_of(offset);
    offset += round_up(tensor.encoding->bytes_of(tensor.size()), kGgufAlignment);
  }
  return header + padding_after(std::ssize(header));
}

struct Chunk {
  std::string bytes;
  Distortion distortion;
};

Chunk encode_rows(const PendingTensor& tensor, int64_t first, int64_t rows) {
  const Encoding& encoding = *tensor.encoding;
  std::vector<float> values(rows * tensor.columns);
  tensor.read(first, rows, values.data());
  Chunk chunk{std::string(encoding.bytes_of(std::ssize(values)), '\0')};
  auto* const blocks = reinterpret_cast<std::byte*>(chunk.bytes.data());
  encoding.encode(values.data(), std::ssize(values) / encoding.block_values, blocks);
  std::vector<float> stored(values.size());
  encoding.decode(blocks, std::ssize(values) / encoding.block_values, stored.data());
  for (size_t i = 0; i < values.size(); ++i) {
    const double value = values[i];
    chunk.distortion.squared_error += (stored[i] - value) * (stored[i] - value);
    chunk.distortion.squared_values += value * value;
  }
  return chunk;
}

Distortion encode(const PendingTensor& tensor, File& file, int threads) {
  const int64_t rows = tensor.size() / tensor.columns;
  const int64_t run = ceil_div(kChunk, tensor.columns);
  Distortion distortion;
  for (int64_t first = 0; first < rows; first += run * threads) {
    std::vector<Chunk> chunks(std::min<int64_t>(threads, ceil_div(rows - first, run)));
    parallel_for(threads, std::ssize(chunks), [&](int64_t index, int /*worker*/) {
      const int64_t row = first + index * run;
      chunks[index] = encode_rows(tensor, row, std::min(run, rows - row));
    });
    for (const Chunk& chunk : chunks) {
      file.write(chunk.bytes);
      distortion += chunk.distortion;
    }
  }
  // A clamp that is off has infinite bounds.
  const bool is_bound = tensor.name.ends_with("_min") || tensor.name.ends_with("_max");
  if (is_bound && std::isinf(distortion.squared_values)) return {};
  if (!std::isfinite(distortion.squared_values)) {
    fail(Fault::kModel,
         "{}: not written, since {} has values that are not finite; the model is damaged",
         file.path().string(), tensor.name);
  }
  if (!std::isfinite(distortion.squared_error)) {
    fail(Fault::kModel, "{}: not written, since {} has values too large for {}; choose f32",
         file.path().string(), tensor.name, tensor.encoding->name);
  }
  return distortion;
}

}  // namespace

GgufKeys::GgufKeys(const Gguf& gguf) {
  for (const auto& [key, extent] : gguf.extents) {
    std::string& bytes = stored_[key];
    bytes.resize(extent.bytes);
    gguf.file->read_at(extent.offset, extent.bytes, bytes.data());
  }
  for (const char* key : {"general.alignment", "split.no", "split.count", "split.tensors.count"})
    stored_.erase(key);
}

void GgufKeys::set(const std::string& key, int value) {
  stored_[key] = bytes_of(GgufType::kU32) + bytes_of(value);
}
void GgufKeys::set(const std::string& key, float value) {
  stored_[key] = bytes_of(GgufType::kF32) + bytes_of(value);
}
void GgufKeys::set(const std::string& key, bool value) {
  stored_[key] = bytes_of(GgufType::kBool) + bytes_of(value);
}
void GgufKeys::set(const std::string& key, std::string_view value) {
  stored_[key] = bytes_of(GgufType::kString) + counted(value);
}
void GgufKeys::set(const std::string& key, const std::vector<int>& values) {
  stored_[key] = list_of(GgufType::kI32, values);
}
void GgufKeys::set(const std::string& key, const std::vector<float>& values) {
  stored_[key] = list_of(GgufType::kF32, values);
}
void GgufKeys::set(const std::string& key, const std::vector<bool>& values) {
  stored_[key] = list_of(GgufType::kBool, values);
}

int64_t PendingTensor::size() const { return checked_product(shape).value(); }

void Distortion::operator+=(const Distortion& other) {
  squared_error += other.squared_error;
  squared_values += other.squared_values;
}

double Distortion::relative() const {
  return squared_values > 0 ? std::sqrt(squared_error / squared_values) : 0;
}

std::vector<Distortion> write_gguf(File& file, const GgufKeys& keys,
                                   const std::vector<PendingTensor>& tensors, int threads,
                                   const std::function<void(double)>& progress) {
  double total = 0;
  for (const PendingTensor& tensor : tensors) total += static_cast<double>(tensor.size());
  file.write(header_of(keys, tensors));
  std::vector<Distortion> distortions;
  double done = 0;
  for (const PendingTensor& tensor : tensors) {
    Distortion& distortion = distortions.emplace_back();
    if (tensor.original && tensor.original->encoding == tensor.encoding) {
      tensor.original->read_stored([&](std::string_view bytes) { file.write(bytes); });
    } else {
      distortion = encode(tensor, file, threads);
    }
    file.write(padding_after(tensor.encoding->bytes_of(tensor.size())));
    progress((done += static_cast<double>(tensor.size())) / total);
  }
  return distortions;
}

}  // namespace percepta::formats

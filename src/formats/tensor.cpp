#include "formats/tensor.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/numbers.h"

namespace percepta::formats {
namespace {

/// Decodes `count` units of `kValues` values each, which may start and end inside a block.
template <int kValues, class Unit>
void read_units(const Tensor& tensor, int64_t first, int64_t count,
                void (*decode)(const std::byte*, int64_t, Unit*), Unit* out) {
  constexpr int64_t kChunkBytes = 64 << 10;  // Decoded while it is still in the cache.
  constexpr int64_t kMaxBlockValues = 256;
  const int64_t per_block = tensor.encoding->block_values / kValues;
  const int64_t block_bytes = tensor.encoding->block_bytes;
  std::array<std::byte, kChunkBytes> stored;
  while (count > 0) {
    const int64_t skipped = first % per_block;
    const bool partial = skipped != 0 || count < per_block;
    const int64_t blocks = partial ? 1 : std::min(count / per_block, kChunkBytes / block_bytes);
    const int64_t taken = std::min(count, blocks * per_block - skipped);
    tensor.file->read_at(tensor.offset + first / per_block * block_bytes, blocks * block_bytes,
                         stored.data());
    if (partial) {
      std::array<Unit, kMaxBlockValues / kValues> block;
      decode(stored.data(), 1, block.data());
      std::copy_n(block.begin() + skipped, taken, out);
    } else {
      decode(stored.data(), blocks, out);
    }
    first += taken;
    out += taken;
    count -= taken;
  }
}

}  // namespace

void Tensor::validate() const {
  constexpr int64_t kMaxValues = int64_t{1} << 48;
  const bool has_wild_axis =
      std::ranges::any_of(shape, [](int64_t length) { return length >= kMaxValues; });
  if (checked_product(shape).value_or(kMaxValues) >= kMaxValues || has_wild_axis || offset < 0 ||
      (encoding != nullptr && size() % encoding->block_values != 0)) {
    fail(Fault::kModel, "{}: tensor {} has an impossible shape or offset; the file is damaged",
         file->path().string(), name);
  }
  if (encoding != nullptr && bytes() > file->size() - offset) {
    fail(Fault::kModel,
         "{}: the file is truncated (tensor {} lies beyond its {} bytes); download it again",
         file->path().string(), name, file->size());
  }
}

int64_t Tensor::size() const { return checked_product(shape).value(); }

int64_t Tensor::bytes() const { return encoding->bytes_of(size()); }

void Tensor::read_stored(const std::function<void(std::string_view)>& take) const {
  constexpr int64_t kBytesPerRead = 1 << 20;
  std::string chunk;
  for (int64_t done = 0; done < bytes(); done += kBytesPerRead) {
    chunk.resize(std::min(kBytesPerRead, bytes() - done));
    file->read_at(offset + done, std::ssize(chunk), chunk.data());
    take(chunk);
  }
}

void Tensor::read(int64_t first, int64_t count, float* out) const {
  read_units<1>(*this, first, count, encoding->decode, out);
}

void Tensor::read_compact(int64_t first, int64_t count, std::byte* out) const {
  if (encoding->compact != Compact::kLevels)
    return file->read_at(offset + encoding->bytes_of(first), encoding->bytes_of(count), out);
  constexpr int kValues = LevelGroup::kValues;
  read_units<kValues>(*this, first / kValues, count / kValues, encoding->split,
                      reinterpret_cast<LevelGroup*>(out));
}

void validate(const Tensors& tensors) {
  int64_t bytes = 0;
  for (const auto& [name, tensor] : tensors) {
    tensor.validate();
    bytes += tensor.encoding != nullptr ? tensor.bytes() : 0;
    if (bytes > tensor.file->size()) {
      fail(Fault::kModel, "{}: its tensors overlap; the file is damaged, so download it again",
           tensor.file->path().string());
    }
  }
}

}  // namespace percepta::formats

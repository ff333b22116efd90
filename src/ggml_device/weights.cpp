#include "ggml_device/weights.h"

#include <atomic>
#include <cstring>

#include "formats/encoding.h"
#include "os/os.h"

namespace percepta::ggml_device {
namespace {

/// A weight's `extra` holds a number of its own, since another model's weight may later have its
/// address. The lowest bit says that its pages were discarded.
constexpr uintptr_t kDiscarded = 1;

uintptr_t mark_of(const Tensor& tensor) { return std::bit_cast<uintptr_t>(root_of(tensor).extra); }

void set_mark(const Tensor& tensor, uintptr_t mark) {
  const_cast<Tensor&>(root_of(tensor)).extra = std::bit_cast<void*>(mark);
}

}  // namespace

graph::Weight source_of(const Tensor& tensor) {
  const formats::Encoding& encoding = *formats::encoding_of_gguf_type(tensor.type);
  const std::byte* const data = tensor.data;
  const int64_t row_bytes = encoding.bytes_of(tensor.shape[0]);
  const int64_t row_blocks = tensor.shape[0] / encoding.block_values;
  const auto read = [=, &encoding](int64_t first, int64_t count, float* out) {
    encoding.decode(data + first * row_bytes, count * row_blocks, out);
  };
  const auto read_compact = [=, &encoding](int64_t first, int64_t count, std::byte* out) {
    const std::byte* const rows = data + first * row_bytes;
    if (encoding.split != nullptr)
      return encoding.split(rows, count * row_blocks, reinterpret_cast<LevelGroup*>(out));
    std::memcpy(out, rows, count * row_bytes);
  };
  return graph::make_weight({tensor.shape[1],
                             tensor.shape[0],
                             read,
                             {for_rows_of(encoding.compact, tensor.shape[0]), read_compact}});
}

bool stays_packed(const Tensor& weight, graph::Precision precision) {
  const formats::Encoding& encoding = *formats::encoding_of_gguf_type(weight.type);
  const int64_t packed_block = encoding.block_values * bytes_of(info_of(precision).operands);
  return encoding.block_values == 1 || packed_block <= encoding.block_bytes;
}

bool is_packable(const Tensor& tensor) {
  const formats::Encoding* const encoding = formats::encoding_of_gguf_type(tensor.type);
  return encoding != nullptr && is_weight(tensor) && !computes(tensor) && tensor.shape[2] == 1 &&
         tensor.shape[3] == 1 && tensor.strides[0] == encoding->block_bytes &&
         (tensor.shape[1] == 1 || tensor.strides[1] == encoding->bytes_of(tensor.shape[0]));
}

Weights::Key Weights::key_of(const Tensor& tensor) {
  return {mark_of(tensor) & ~kDiscarded, static_cast<uint64_t>(tensor.data - root_of(tensor).data),
          static_cast<uint64_t>(tensor.shape[0]), static_cast<uint64_t>(tensor.shape[1])};
}

graph::Weight Weights::of(const Tensor& tensor) {
  static std::atomic<uintptr_t> last_mark = 0;
  if (mark_of(tensor) == 0) set_mark(tensor, last_mark += 2 * kDiscarded);
  graph::Weight& source = sources_[key_of(tensor)];
  if (source == nullptr) source = source_of(tensor);
  return source;
}

void Weights::load(cpu::Step& step) {
  store_.sweep();
  step.load(store_);
  store_.fill();
}

void Weights::discard_original(Tensor& weight) {
  constexpr int64_t kFewestBytes = 64 << 10;
  const int64_t bytes = weight.shape[1] * weight.strides[1];
  if (bytes < kFewestBytes || is_discarded(weight)) return;
  set_mark(weight, mark_of(weight) | kDiscarded);
  const int64_t page = os::page_bytes();
  const auto address = std::bit_cast<int64_t>(weight.data);
  const int64_t head = round_up(address, page) - address;
  os::discard_pages(weight.data + head, (bytes - head) / page * page);
}

bool Weights::is_discarded(const Tensor& tensor) {
  return is_weight(tensor) && (mark_of(tensor) & kDiscarded) != 0;
}

bool Weights::has_copy_of(const Tensor& weight) const { return sources_.contains(key_of(weight)); }

}  // namespace percepta::ggml_device

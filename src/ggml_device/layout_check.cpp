#include "ggml_device/layout_check.h"

#include <algorithm>
#include <bit>
#include <utility>
#include <vector>

#include "base/error.h"
#include "ggml_device/host.h"
#include "ggml_device/split.h"
#include "ggml_device/tensors.h"

namespace percepta::ggml_device {
namespace {

void require_layout(bool is_as_known, const char* structure) {
  if (!is_as_known) fail(Fault::kArgument, "its {} has a layout that is not known", structure);
}

using Slot = void* (*)();
constexpr size_t kSlots = 48;
size_t called_slot = kSlots;

template <size_t kIndex>
void* note_call() {
  called_slot = kIndex;
  return nullptr;
}

/// Stands in for one of ggml's tables. Each word is a function that only notes that it was called.
template <class Table>
class Decoy {
 public:
  Table* table() { return reinterpret_cast<Table*>(slots_.data()); }

  /// Whether the host's `function` calls the word at `offset`.
  template <class Function, class... Arguments>
  bool is_called(size_t offset, Function function, Arguments... arguments) {
    called_slot = kSlots;
    function(table(), arguments...);
    return called_slot == offset / sizeof(Slot);
  }

  /// Whether the host's `function` returns the word at `offset`.
  template <class Function>
  bool is_returned(size_t offset, Function function) {
    return reinterpret_cast<Slot>(function(table())) == slots_[offset / sizeof(Slot)];
  }

 private:
  std::array<Slot, kSlots> slots_ = []<size_t... kIndices>(std::index_sequence<kIndices...>) {
    return std::array{&note_call<kIndices>...};
  }(std::make_index_sequence<kSlots>());
};

void check_registry() {
  const Host& host = ggml();
  Decoy<Registry> decoy;
  require_layout(
      decoy.is_called(offsetof(Registry, name), host.backend_reg_name) &&
          decoy.is_called(offsetof(Registry, device_count), host.backend_reg_dev_count) &&
          decoy.is_called(offsetof(Registry, device), host.backend_reg_dev_get, 0) &&
          decoy.is_called(offsetof(Registry, find_function), host.backend_reg_get_proc_address, ""),
      "table of a registry");
}

void check_device() {
  const Host& host = ggml();
  Decoy<Device> decoy;
  std::array<size_t, 128> results{};
  require_layout(
      decoy.is_returned(offsetof(Device, registry), host.backend_dev_backend_reg) &&
          decoy.is_called(offsetof(Device, name), host.backend_dev_name) &&
          decoy.is_called(offsetof(Device, description), host.backend_dev_description) &&
          decoy.is_called(offsetof(Device, memory), host.backend_dev_memory, results.data(),
                          &results[1]) &&
          decoy.is_called(offsetof(Device, type), host.backend_dev_type) &&
          decoy.is_called(offsetof(Device, properties), host.backend_dev_get_props,
                          results.data()) &&
          decoy.is_called(offsetof(Device, start), host.backend_dev_init, nullptr) &&
          decoy.is_called(offsetof(Device, buffer_type), host.backend_dev_buffer_type) &&
          decoy.is_called(offsetof(Device, supports_op), host.backend_dev_supports_op, nullptr) &&
          decoy.is_called(offsetof(Device, supports_buffer_type), host.backend_dev_supports_buft,
                          nullptr),
      "table of a device");
}

void check_backend(Graph* graph) {
  const Host& host = ggml();
  Decoy<Backend> decoy;
  require_layout(
      decoy.is_returned(offsetof(Backend, device), host.backend_get_device) &&
          decoy.is_called(offsetof(Backend, name), host.backend_name) &&
          decoy.is_called(offsetof(Backend, free), host.backend_free) &&
          decoy.is_called(offsetof(Backend, compute), host.backend_graph_compute_async, graph),
      "table of a back end");
}

/// Builds a small graph in `memory`, and reads it back.
Graph* check_graph(TensorContext* context, std::span<const std::byte> memory) {
  constexpr size_t kBytesBeforeATensor = 32;
  const Host& host = ggml();
  require_layout(host.tensor_overhead() == kBytesBeforeATensor + sizeof(Tensor), "tensor");
  const auto is_inside = [&](const void* address) {
    return std::greater_equal()(address, memory.data()) && std::less()(address, &memory.back());
  };
  Tensor* const leaf = host.set_name(host.new_tensor_2d(context, kTypeF32, 3, 5), "leaf");
  Tensor* const scaled = host.scale(context, leaf, 0.5F);
  Tensor* const sum = host.add(context, scaled, scaled);
  Tensor* const view = host.transpose(context, sum);
  host.set_output(sum);
  Graph* const graph = host.new_graph_custom(context, 8, false);
  host.build_forward_expand(graph, view);
  require_layout(leaf->shape == std::array<int64_t, 4>{3, 5, 1, 1} && leaf->strides[1] == 12 &&
                     name_of(*leaf) == "leaf" && is_inside(leaf->data) &&
                     float_parameter(*scaled, 0) == 0.5F && sum->sources[1] == scaled &&
                     view->viewed == sum && sum->flags == (kOutputFlag | kComputeFlag),
                 "tensor");
  require_layout(graph->node_count == 3 && graph->nodes == host.graph_nodes(graph) &&
                     graph->slots > 0 && graph->slots < 64 && is_inside(graph->use_counts) &&
                     is_inside(graph->occupied) && is_inside(static_cast<void*>(graph->keys)) &&
                     uses_in_whole_graph(*graph, *leaf) == 1 &&
                     uses_in_whole_graph(*graph, *scaled) == 2,
                 "graph");
  return graph;
}

}  // namespace

void check_layouts() {
  const Host& host = ggml();
  if (host.backend_dev_by_type(kCpuDevice) == nullptr)
    fail(Fault::kArgument, "it has loaded no back end for the CPU");
  const int version = host.backend_reg_get(0)->interface_version;
  if (version < kOldestInterface || version > kNewestInterface) {
    fail(Fault::kArgument, "its interface has version {}, and Percepta knows {} to {}", version,
         kOldestInterface, kNewestInterface);
  }
  check_registry();
  check_device();
  std::vector<std::byte> memory(1 << 16);
  const OwnedContext context(host.init({memory.size(), memory.data(), false}));
  check_backend(check_graph(context.get(), memory));
}

}  // namespace percepta::ggml_device

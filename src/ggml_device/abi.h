// The parts of ggml's binary interface that the device reads or fills in. They are declared here
// because one binary serves many builds of ggml. `layout_check` holds them against the host's.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace percepta::ggml_device {

/// Versions 2 and 3 of the interface differ only in the tables of buffers, which the host supplies.
inline constexpr int kOldestInterface = 2;
inline constexpr int kNewestInterface = 3;

/// The device only passes on the addresses of these structures.
struct HostBuffer;
struct BufferType;
struct TensorContext;
struct ThreadPool;

/// Values of ggml's enumerations. Its types of numbers are those of GGUF.
inline constexpr int32_t kTypeF32 = 0;
inline constexpr int kCpuDevice = 0;
inline constexpr int kAcceleratorDevice = 3;
inline constexpr int kHoldsWeights = 1;
inline constexpr int32_t kOutputFlag = 2;
inline constexpr int32_t kComputeFlag = 16;
enum class Status : int { kOutOfMemory = -2, kFailed = -1, kSuccess = 0 };
enum class Severity : int { kInfo = 2, kWarning = 3, kError = 4 };

/// Axis 0 is the innermost.
struct Tensor {
  int32_t type;
  HostBuffer* buffer;
  std::array<int64_t, 4> shape;
  std::array<int64_t, 4> strides;  ///< In bytes.
  int32_t op;                      ///< Its number differs between builds, and its name does not.
  std::array<int32_t, 16> parameters;
  int32_t flags;
  std::array<Tensor*, 10> sources;
  Tensor* viewed;
  size_t view_offset;
  std::byte* data;
  std::array<char, 64> name;
  void* extra;  ///< Belongs to the back end.
  std::array<char, 8> padding;
};

/// The first members of a graph. Its open hash table has the uses of each tensor in the whole
/// graph, also where `nodes` are only a part of that.
struct Graph {
  int capacity;
  int node_count;
  int leaf_count;
  Tensor** nodes;
  std::array<Tensor**, 3> gradients_and_leaves;
  int32_t* use_counts;
  size_t slots;
  uint32_t* occupied;  ///< One bit for each slot.
  Tensor** keys;
};

struct ContextOptions {
  size_t bytes;
  void* memory;
  bool has_no_data;
};

struct Device;
struct Registry;

struct Backend {
  const std::array<uint8_t, 16>* guid;
  const char* (*name)(Backend*);
  void (*free)(Backend*);
  std::array<void*, 10> transfers_and_plans;
  Status (*compute)(Backend*, Graph*);
  std::array<void*, 3> events_and_reordering;
  Device* device;
  void* context;
};

/// Later builds have more capabilities after these.
struct DeviceProperties {
  const char* name;
  const char* description;
  size_t free_memory;
  size_t total_memory;
  int type;
  const char* id;
  bool is_asynchronous;
  bool has_host_buffers;
  bool wraps_host_memory;
  bool has_events;
};

struct Device {
  const char* (*name)(Device*);
  const char* (*description)(Device*);
  void (*memory)(Device*, size_t* free, size_t* total);
  int (*type)(Device*);
  void (*properties)(Device*, DeviceProperties*);
  Backend* (*start)(Device*, const char* options);
  BufferType* (*buffer_type)(Device*);
  std::array<void*, 2> host_buffers;
  bool (*supports_op)(Device*, const Tensor*);
  bool (*supports_buffer_type)(Device*, BufferType*);
  std::array<void*, 4> offloading_and_events;
  Registry* registry;
  void* context;
};

struct Registry {
  int interface_version;
  const char* (*name)(Registry*);
  size_t (*device_count)(Registry*);
  Device* (*device)(Registry*, size_t index);
  void* (*find_function)(Registry*, const char* name);
  void* context;
};

using SetThreads = void (*)(Backend*, int threads);
inline constexpr const char* kSetThreads = "ggml_backend_set_n_threads";

/// A custom op, which each of the CPU back end's threads calls.
using CustomOp = void (*)(Tensor* result, int thread, int threads, void* user);

}  // namespace percepta::ggml_device

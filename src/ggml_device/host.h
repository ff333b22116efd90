// The functions of the ggml that loaded the device. They are found by name, so that the device
// links to no ggml, and can decline one that lacks any.
#pragma once

#include <memory>
#include <string>

#include "ggml_device/abi.h"

namespace percepta::ggml_device {

// Each member is named as ggml's function is, without its prefix.
// clang-format off
#define PERCEPTA_GGML_FUNCTIONS(F)                                                        \
  F(init, TensorContext*, ContextOptions)                                                 \
  F(free, void, TensorContext*)                                                           \
  F(tensor_overhead, size_t)                                                              \
  F(new_tensor_2d, Tensor*, TensorContext*, int type, int64_t, int64_t)                   \
  F(transpose, Tensor*, TensorContext*, Tensor*)                                          \
  F(scale, Tensor*, TensorContext*, Tensor*, float)                                       \
  F(add, Tensor*, TensorContext*, Tensor*, Tensor*)                                       \
  F(custom_4d, Tensor*, TensorContext*, int type, int64_t, int64_t, int64_t, int64_t,     \
    Tensor** sources, int source_count, CustomOp, int threads, void* user)                \
  F(set_name, Tensor*, Tensor*, const char*)                                              \
  F(set_output, void, Tensor*)                                                            \
  F(op_desc, const char*, const Tensor*)                                                  \
  F(new_graph_custom, Graph*, TensorContext*, size_t capacity, bool has_gradients)        \
  F(build_forward_expand, void, Graph*, Tensor*)                                          \
  F(graph_add_node, void, Graph*, Tensor*)                                                \
  F(graph_clear, void, Graph*)                                                            \
  F(graph_nodes, Tensor**, Graph*)                                                        \
  F(threadpool_params_init, void, void* options, int threads)                             \
  F(backend_load, Registry*, const char* path)                                            \
  F(backend_reg_count, size_t)                                                            \
  F(backend_reg_get, Registry*, size_t)                                                   \
  F(backend_reg_name, const char*, Registry*)                                             \
  F(backend_reg_dev_count, size_t, Registry*)                                             \
  F(backend_reg_dev_get, Device*, Registry*, size_t)                                      \
  F(backend_reg_get_proc_address, void*, Registry*, const char*)                          \
  F(backend_dev_by_type, Device*, int)                                                    \
  F(backend_dev_name, const char*, Device*)                                               \
  F(backend_dev_description, const char*, Device*)                                        \
  F(backend_dev_memory, void, Device*, size_t*, size_t*)                                  \
  F(backend_dev_type, int, Device*)                                                       \
  F(backend_dev_get_props, void, Device*, void* properties)                               \
  F(backend_dev_init, Backend*, Device*, const char*)                                     \
  F(backend_dev_buffer_type, BufferType*, Device*)                                        \
  F(backend_dev_supports_op, bool, Device*, const Tensor*)                                \
  F(backend_dev_supports_buft, bool, Device*, BufferType*)                                \
  F(backend_dev_backend_reg, Registry*, Device*)                                          \
  F(backend_name, const char*, Backend*)                                                  \
  F(backend_free, void, Backend*)                                                         \
  F(backend_get_device, Device*, Backend*)                                                \
  F(backend_graph_compute_async, Status, Backend*, Graph*)                                \
  F(backend_cpu_buffer_type, BufferType*)                                                 \
  F(backend_buft_is_host, bool, BufferType*)                                              \
  F(backend_buffer_get_usage, int, HostBuffer*)
// clang-format on

struct Host {
#define PERCEPTA_MEMBER(name, Result, ...) Result (*name)(__VA_ARGS__) = nullptr;
  PERCEPTA_GGML_FUNCTIONS(PERCEPTA_MEMBER)
#undef PERCEPTA_MEMBER
};

/// Finds the functions beside the code at `caller`, and fails if one is missing.
void connect_to_host(const void* caller);
const Host& ggml();

/// Writes a line to the host's log.
void log(Severity severity, const std::string& message);

struct FreeContext {
  void operator()(TensorContext* context) const { ggml().free(context); }
};
using OwnedContext = std::unique_ptr<TensorContext, FreeContext>;

}  // namespace percepta::ggml_device

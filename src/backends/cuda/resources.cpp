#include "backends/cuda/resources.h"

namespace percepta::backends::cuda {

/// Only the driver can tell whether a thread has a context without making one.
Current::Current(int gpu) noexcept {
  static auto* const kGet = driver_function<decltype(cuCtxGetCurrent)>("cuCtxGetCurrent");
  if (kGet != nullptr) kGet(&before_);
  cudaSetDevice(gpu);  // Opening the device has checked that this works.
}

Current::~Current() {
  static auto* const kSet = driver_function<decltype(cuCtxSetCurrent)>("cuCtxSetCurrent");
  if (kSet != nullptr) kSet(before_);
}

Stream make_stream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return Stream(stream);
}

DeviceMemory uploaded(std::span<const std::byte> bytes) {
  DeviceMemory memory(std::ssize(bytes));
  check(cudaMemcpyAsync(memory.data(), bytes.data(), bytes.size(), cudaMemcpyHostToDevice,
                        cudaStreamPerThread));
  check(cudaStreamSynchronize(cudaStreamPerThread));
  return memory;
}

}  // namespace percepta::backends::cuda

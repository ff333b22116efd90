#include "backends/cuda/devices.h"

#include <chrono>

#include "backends/cuda/program.h"

namespace percepta::backends::cuda {
namespace {

class CudaBackend : public Backend {
 public:
  /// The GPU must be current.
  CudaBackend(int gpu, std::string model, const Request& request)
      : model_(std::move(model)),
        shared_{gpu, request.precision.value_or(Precision::kBf16), start_cublas(),
                WeightStore(request.threads)},
        found_special_(sizeof(int)) {}

  std::unique_ptr<Program> compile(graph::Nodes nodes) override {
    return make_program(std::move(nodes), shared_);
  }
  Precision precision() const override { return shared_.precision; }
  std::string kernels() const override { return fmt::format("{}, cuBLASLt", model_); }
  int64_t weight_bytes() const override { return shared_.weights.bytes(); }
  int64_t usual_budget() const override { return int64_t{512} << 20; }

  /// The rate of one large product.
  double measure_peak() const override {
    constexpr int kSide = 8192;
    constexpr int kRuns = 10;
    constexpr int64_t kBytes = int64_t{kSide} * kSide * 4;
    const Current current(shared_.gpu);
    const DeviceMemory memory(2 * kBytes + Product::kWorkspaceBytes);
    const Matrix x{memory.data(), shared_.precision == Precision::kBf16, kSide, kSide, kSide};
    const Product product(shared_.cublas, {x, x, x});
    fill_with_noise(x, cudaStreamPerThread);
    double best = 0;
    for (int run = 0; run < kRuns; ++run) {
      const auto began = std::chrono::steady_clock::now();
      product.enqueue(x.data, nullptr, memory.data() + kBytes, memory.data() + 2 * kBytes,
                      cudaStreamPerThread);
      check(cudaStreamSynchronize(cudaStreamPerThread));
      const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - began;
      best = std::max(best, 2.0 * kSide * kSide * kSide / elapsed.count());
    }
    return best;
  }

  /// Either side may be in the GPU's memory.
  bool deliver(const float* from, int64_t count, float* to) const override {
    const Current current(shared_.gpu);
    cudaPointerAttributes source{};
    check(cudaPointerGetAttributes(&source, from));
    const std::scoped_lock lock(delivering_);
    int& found = *reinterpret_cast<int*>(found_special_.data());
    const bool is_on_gpu = source.type == cudaMemoryTypeDevice;
    found = is_on_gpu || are_finite({from, from + count}) ? 0 : 1;
    if (is_on_gpu) find_special(from, count, &found, cudaStreamPerThread);
    check(cudaGetLastError());
    check(cudaMemcpyAsync(to, from, count * sizeof(float), cudaMemcpyDefault, cudaStreamPerThread));
    check(cudaStreamSynchronize(cudaStreamPerThread));
    return found == 0;
  }

 private:
  std::string model_;
  Shared shared_;
  mutable std::mutex delivering_;
  PinnedMemory found_special_;
};

struct Survey {
  std::vector<Offer> offers;
  std::string trouble = "no GPU of that number is of sm_80 or newer";
};

Survey survey() {
  int count = 0;
  if (const cudaError_t status = cudaGetDeviceCount(&count); status != cudaSuccess) {
    cudaGetLastError();
    return {
        {},
        status == cudaErrorNoDevice
            ? "there is no NVIDIA GPU"
            : fmt::format("there is no working NVIDIA driver for CUDA {}", CUDART_VERSION / 1000)};
  }
  if (!has_cublas())
    return {{}, fmt::format("libcublasLt.so.{} is not installed", CUBLAS_VER_MAJOR)};
  Survey found;
  for (int gpu = 0; gpu < count; ++gpu) {
    cudaDeviceProp properties{};
    if (cudaGetDeviceProperties(&properties, gpu) != cudaSuccess || properties.major < 8) continue;
    const std::string name = numbered("cuda", gpu);
    const std::string model = properties.name;
    found.offers.push_back({name, model, [=](const Request& request) {
                              require_precision(name, request, kFloatPrecisions);
                              const Current current(gpu);
                              return std::make_unique<CudaBackend>(gpu, model, request);
                            }});
  }
  return found;
}

}  // namespace

std::vector<Offer> offers() { return survey().offers; }

std::string why_absent() { return survey().trouble; }

}  // namespace percepta::backends::cuda

#include "backends/cuda/devices.h"

#include <chrono>
#include <cstdlib>

#include "backends/cuda/delivery.h"
#include "backends/cuda/hopper/kernels.h"
#include "backends/cuda/program.h"
#include "graph/mixtures.h"
#include "os/os.h"

namespace percepta::backends::cuda {
namespace {

std::optional<bool> switch_of(const char* variable) {
  const char* const value = std::getenv(variable);
  if (value == nullptr || *value == '\0') return std::nullopt;
  if (value != std::string_view("on") && value != std::string_view("off"))
    fail(Fault::kArgument, "{} is '{}', but must be on or off", variable, value);
  return value == std::string_view("on");
}

constexpr int kHopper = 9;

struct Gpu {
  int number;
  std::string model;
  int major;  ///< Of its compute capability.

  bool uses_wgmma() const {
    return switch_of("PERCEPTA_CUDA_WGMMA").value_or(true) && major == kHopper;
  }

  /// The others need newer instructions than our GEMM kernels' for their full rate, which is worth
  /// more than a pass over the sums.
  bool is_fastest_with_our_gemm() const { return major == 8 || major == 12 || uses_wgmma(); }
};

class CudaBackend : public Backend {
 public:
  /// The GPU must be current.
  CudaBackend(const Gpu& gpu, const DeviceOptions& options)
      : model_(gpu.model),
        shared_{.gpu = gpu.number,
                .precision = options.precision.value_or(Precision::kBf16),
                .threads = options.threads,
                .uses_wgmma = gpu.uses_wgmma(),
                .fuses_epilogues =
                    switch_of("PERCEPTA_CUDA_FUSION").value_or(gpu.is_fastest_with_our_gemm()),
                .uses_graphs = switch_of("PERCEPTA_CUDA_GRAPHS").value_or(true),
                .weights = WeightStore(options.threads),
                .lanes = Lanes(gpu.number)},
        delivery_(gpu.number) {
    if (shared_.precision == Precision::kBf16 && !shared_.multiplies_with_wgmma())
      shared_.products.emplace();
  }
  CudaBackend(const CudaBackend&) = delete;
  CudaBackend& operator=(const CudaBackend&) = delete;
  ~CudaBackend() override { closing_.emplace(shared_.gpu); }

  std::unique_ptr<Program> compile(graph::Nodes nodes) override {
    return make_program(graph::without_mixtures(std::move(nodes)), shared_);
  }
  Precision precision() const override { return shared_.precision; }
  std::string kernels() const override {
    if (shared_.precision == Precision::kF32) return model_;
    const char* const products = !shared_.products         ? ""
                                 : shared_.fuses_epilogues ? ", cuBLASLt and fused products"
                                                           : ", cuBLASLt";
    return fmt::format("{}{}{}", model_, shared_.uses_wgmma ? ", wgmma" : "", products);
  }
  int64_t weight_bytes() const override { return shared_.weights.bytes(); }
  int64_t usual_budget() const override { return int64_t{512} << 20; }

  /// The rate of one large product, whose weight fits in L2.
  double measure_peak() const override {
    constexpr int kRuns = 10;
    const Current current(shared_.gpu);
    const bool is_bf16 = shared_.precision == Precision::kBf16;
    Matrix x = Matrix::dense(is_bf16, 1 << 16, 3072);
    const DeviceMemory memory(2 * x.bytes() + Product::kWorkspaceBytes);
    x.data = memory.data();
    const Matrix y = x.at(memory.data() + x.bytes());
    const Matrix weight = Matrix::dense(is_bf16, x.columns, x.columns).at(x.data);
    fill_with_noise(x, cudaStreamPerThread);
    double best = 0;
    for (int run = 0; run < kRuns; ++run) {
      const auto began = std::chrono::steady_clock::now();
      if (shared_.products) {
        shared_.products->of({x, y, weight})
            ->enqueue({.x = x.data, .weight = weight.data, .y = y.data},
                      memory.data() + 2 * x.bytes(), cudaStreamPerThread);
      } else {
        (is_bf16 ? hopper::multiply : multiply_floats)(x, weight, {}, y, cudaStreamPerThread);
      }
      check(cudaStreamSynchronize(cudaStreamPerThread));
      const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - began;
      best = std::max(best, 2.0 * x.rows * x.columns * y.columns / elapsed.count());
    }
    return best;
  }

  bool deliver(std::span<const Transfer> transfers, int threads) const override {
    return delivery_.deliver(transfers, threads);
  }

  Fence fence(const float* buffer, void* stream) const override {
    return delivery_.fence(buffer, static_cast<cudaStream_t>(stream));
  }

  RowBuffer allocate(int64_t floats) const override {
    const int gpu = shared_.gpu;
    const Current current(gpu);
    void* memory = nullptr;
    check(cudaMalloc(&memory, floats * sizeof(float)));
    const auto release = [gpu](float* unused) {
      const Current closing(gpu);
      cudaFree(unused);
    };
    return {{static_cast<float*>(memory), release}, gpu};
  }

 private:
  std::optional<Current> closing_;  ///< First, so that it outlasts the others' destructors.
  std::string model_;
  Shared shared_;
  mutable Delivery delivery_;
};

struct Survey {
  std::vector<Offer> offers;
  std::string trouble = "no GPU of that number is of sm_80 or newer";
};

Survey survey() {
  // A forked child would still be told of its parent's GPUs, and then fail to use them.
  static const int64_t kFirstProcess = os::process_id();
  if (os::process_id() != kFirstProcess)
    return {{}, "CUDA does not work in a process forked from one that has started it"};
  int count = 0;
  if (const cudaError_t status = cudaGetDeviceCount(&count); status != cudaSuccess) {
    cudaGetLastError();
    return {
        {},
        status == cudaErrorNoDevice
            ? "there is no NVIDIA GPU"
            : fmt::format("there is no working NVIDIA driver for CUDA {}", CUDART_VERSION / 1000)};
  }
  Survey found;
  for (int gpu = 0; gpu < count; ++gpu) {
    cudaDeviceProp properties{};
    if (cudaGetDeviceProperties(&properties, gpu) != cudaSuccess || properties.major < 8) continue;
    if (properties.major != kHopper && !why_no_cublas().empty()) {
      found.trouble = why_no_cublas();
      continue;
    }
    const std::string name = numbered("cuda", gpu);
    const Gpu described{gpu, properties.name, properties.major};
    found.offers.push_back({name, described.model, [=](const DeviceOptions& options) {
                              require_precision(name, options, kFloatPrecisions);
                              const Current current(gpu);
                              check(cudaSetDevice(gpu));
                              return std::make_unique<CudaBackend>(described, options);
                            }});
  }
  return found;
}

}  // namespace

std::vector<Offer> offers() { return survey().offers; }

std::string why_absent() { return survey().trouble; }

}  // namespace percepta::backends::cuda

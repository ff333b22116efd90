// What the back end asks of CUDA, which decides much of its speed on a real GPU.
#include <cuda_runtime_api.h>

#include <thread>

#include "api/support.h"
#include "observer.h"

namespace percepta::cuda_emulation {
namespace {

using testing::ElementsAre;

Encoder on_gpu(const std::string& family, const std::string& device = "cuda") {
  return open(family, {.precision = PERCEPTA_PRECISION_BF16, .device = device});
}

Rows encode(const Encoder& encoder, int width, int height, const Hooks& hooks = {}) {
  const std::vector<uint8_t> pixels = noise(width, height);
  return encoder.plan_pixels(pixels.data(), width, height).encode(hooks);
}

int increase_of(const std::atomic<int>& counter, const std::function<void()>& work) {
  const int before = counter;
  work();
  return counter - before;
}

TEST(Calls, APassWaitsOnceForItsRowsAndOnceForTheirDelivery) {
  const Encoder encoder = on_gpu("pixtral");  // Each line of its grid is a run of rows.
  encode(encoder, 40, 300);
  EXPECT_EQ(increase_of(observer.waits, [&] { encode(encoder, 40, 300); }), 2);
}

TEST(Calls, ANewSizeAllocatesAndCapturesNothing) {
  const Encoder encoder = on_gpu("qwen2.5-vl");
  encode(encoder, 168, 168);
  EXPECT_EQ(increase_of(observer.allocations, [&] { encode(encoder, 168, 140); }), 0);
  EXPECT_EQ(increase_of(observer.captures, [&] { encode(encoder, 140, 140); }), 0);
  EXPECT_EQ(increase_of(observer.waits, [&] { encode(encoder, 112, 140); }), 2);
}

TEST(Calls, AnAlgorithmIsChosenOnceForEachShapeNotEachLayer) {
  const Encoder encoder = on_gpu("qwen2.5-vl");
  // Three in a block, and the merger's last. Our own kernels have the others.
  EXPECT_EQ(increase_of(observer.heuristics, [&] { encode(encoder, 112, 84); }), 4);
  EXPECT_EQ(increase_of(observer.heuristics, [&] { encode(encoder, 84, 112); }), 0);
}

TEST(Calls, NeitherWgmmaNorF32NeedsCublas) {
  const Encoder in_f32 =
      open("qwen2.5-vl", {.precision = PERCEPTA_PRECISION_F32, .device = "cuda"});
  for (const Encoder& encoder : {on_gpu("qwen2.5-vl", "cuda:1"), in_f32})
    EXPECT_EQ(increase_of(observer.heuristics, [&] { encode(encoder, 112, 84); }), 0);
}

TEST(Calls, EachStepOfAWindowedGatedTowerIsOneKernel) {
  const Encoder encoder = on_gpu("qwen2.5-vl");
  int steps = 0;
  const Hooks counting{.trace = [&](std::string_view step, double, double) {
    if (step != "prepare" && step != "load") ++steps;
  }};
  // With one window, even the blocks of full attention rotate their own keys.
  const int kernels = increase_of(observer.kernels, [&] { encode(encoder, 112, 112, counting); });
  EXPECT_EQ(kernels, steps + 1);  // And the delivery.
}

TEST(Calls, AShapeThatKeepsComingBecomesAGraph) {
  const Encoder encoder = on_gpu("llava");
  std::array<int, 4> launches{};
  for (int& count : launches)
    count = increase_of(observer.graph_launches, [&] { encode(encoder, 9, 9); });
  EXPECT_THAT(launches, ElementsAre(0, 0, 1, 1));
  EXPECT_EQ(increase_of(observer.captures, [&] { encode(encoder, 9, 9); }), 0);
}

TEST(Calls, ABrokenCaptureCostsNoRowsAndIsTriedAgain) {
  const Encoder encoder = on_gpu("llava");
  const std::vector<float> wanted = encode(encoder, 9, 9).values;
  const auto encode_thrice = [&] {
    for (int run = 0; run < 3; ++run) EXPECT_EQ(encode(encoder, 9, 9).values, wanted);
  };
  observer.breaks_captures = true;
  EXPECT_EQ(increase_of(observer.captures, encode_thrice), 1);
  observer.breaks_captures = false;
  EXPECT_GT(increase_of(observer.graph_launches, encode_thrice), 0);
}

TEST(Calls, TheSecondGpuLeavesTheFirstAlone) {
  const auto use_second = [] {
    const Encoder encoder = on_gpu("llava", "cuda:1");
    const std::vector<uint8_t> pixels = noise(9, 9);
    const Plan plan = encoder.plan_pixels(pixels.data(), 9, 9);
    const auto buffer = encoder.allocate(plan.size());
    for (int run = 0; run < 3; ++run) plan.encode(buffer->data, buffer->capacity);
  };
  EXPECT_EQ(increase_of(observer.context_uses[0], [&] { std::thread(use_second).join(); }), 0);
}

TEST(Calls, TheCallerKeepsItsCurrentGpu) {
  cudaSetDevice(1);
  encode(on_gpu("llava"), 9, 9);
  int gpu = 0;
  cudaGetDevice(&gpu);
  EXPECT_EQ(gpu, 1);
  cudaSetDevice(0);
}

TEST(Calls, CachedRowsReachTheGpuAfterTheCallersWork) {
  const Encoder encoder = open("llava", {.device = "cuda", .cache_bytes = 1 << 20});
  const std::vector<uint8_t> pixels = noise(9, 9);
  const Plan plan = encoder.plan_pixels(pixels.data(), 9, 9);
  const auto buffer = encoder.allocate(plan.size());
  for (const char* source : {"computed", "from the cache"}) {
    cudaMemsetAsync(buffer->data, 0, 4 * plan.size());
    plan.encode(buffer->data, buffer->capacity);
    std::vector<float> values(plan.size());
    cudaMemcpyAsync(values.data(), buffer->data, 4 * values.size(), cudaMemcpyDefault);
    cudaStreamSynchronize(nullptr);
    EXPECT_EQ(values, plan.encode().values) << source;
  }
}

}  // namespace
}  // namespace percepta::cuda_emulation

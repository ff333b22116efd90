// Rows in a GPU's memory. These tests run on a real GPU and in emulation.
#include <cuda_runtime_api.h>

#include <chrono>
#include <thread>

#include "absent_device.h"
#include "api/support.h"

namespace percepta {
namespace {

class Buffers : public testing::Test {
 protected:
  void SetUp() override {
    try {
      // Its rows come in many runs, with learned separators between them.
      encoder_.emplace(open("pixtral", {.device = "cuda"}));
    } catch (const Error& error) {
      if (!std::string_view(error.what()).starts_with("there is no device")) throw;
      return report_absent("cuda", error.what());
    }
    wanted_ = plan().encode().values;
  }

  const Encoder& encoder() const { return encoder_.value(); }
  Plan plan() const { return encoder().plan_pixels(pixels_.data(), 130, 100); }
  const std::vector<float>& wanted() const { return wanted_; }

  std::vector<float> read(const float* rows, cudaStream_t stream = nullptr) const {
    std::vector<float> values(wanted_.size());
    EXPECT_EQ(cudaMemcpyAsync(values.data(), rows, 4 * values.size(), cudaMemcpyDefault, stream),
              cudaSuccess);
    EXPECT_EQ(cudaStreamSynchronize(stream), cudaSuccess);
    return values;
  }

 private:
  std::vector<uint8_t> pixels_ = noise(130, 100);
  std::optional<Encoder> encoder_;
  std::vector<float> wanted_;
};

TEST_F(Buffers, RowsStayOnTheGpuAtAnyAlignment) {
  const auto buffer = encoder().allocate(wanted().size() + 1);
  EXPECT_EQ(buffer->cuda_device, 0);
  for (float* const rows : {buffer->data, buffer->data + 1}) {
    plan().encode(rows, wanted().size());
    EXPECT_EQ(read(rows), wanted());
  }
}

TEST_F(Buffers, RowsGoToPinnedMemory) {
  void* pinned = nullptr;
  ASSERT_EQ(cudaMallocHost(&pinned, 4 * wanted().size()), cudaSuccess);
  auto* const rows = static_cast<float*>(pinned);
  plan().encode(rows, wanted().size());
  EXPECT_EQ(std::vector(rows, rows + wanted().size()), wanted());
  cudaFreeHost(pinned);
}

TEST_F(Buffers, RowsGoToAnotherGpu) {
  int gpus = 0;
  cudaGetDeviceCount(&gpus);
  if (gpus < 2) GTEST_SKIP() << "there is only one GPU";
  const auto buffer = open("pixtral", {.device = "cuda:1"}).allocate(wanted().size());
  EXPECT_EQ(buffer->cuda_device, 1);
  plan().encode(buffer->data, buffer->capacity);
  EXPECT_EQ(read(buffer->data), wanted());
}

TEST_F(Buffers, RowsAreWrittenAfterWhatIsOnTheCallersStream) {
  cudaStream_t own = nullptr;
  ASSERT_EQ(cudaStreamCreateWithFlags(&own, cudaStreamNonBlocking), cudaSuccess);
  const auto buffer = encoder().allocate(wanted().size());
  const auto linger = [](void* /*argument*/) {
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
  };
  for (cudaStream_t stream : {cudaStream_t{}, own}) {
    ASSERT_EQ(cudaLaunchHostFunc(stream, linger, nullptr), cudaSuccess);
    ASSERT_EQ(cudaMemsetAsync(buffer->data, 0, 4 * buffer->capacity, stream), cudaSuccess);
    Plan ordered = plan();
    if (stream != nullptr) ordered.set_stream(stream);
    ordered.encode(buffer->data, buffer->capacity);
    EXPECT_EQ(read(buffer->data, stream), wanted());
  }
  cudaStreamDestroy(own);
}

TEST_F(Buffers, AGraphGivesWhatDirectLaunchesGave) {
  const std::vector<uint8_t> larger = noise(200, 150);
  for (int run = 0; run < 5; ++run) {
    EXPECT_EQ(plan().encode().values, wanted()) << run;
    // It replaces the lane's tables, and moves its memory.
    if (run == 2) encoder().plan_pixels(larger.data(), 200, 150).encode();
  }
}

}  // namespace
}  // namespace percepta

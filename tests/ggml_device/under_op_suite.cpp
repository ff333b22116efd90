// Lets the op suite reach the ggml device, by way of the back end that lowers graphs to ggml's.
#include <cstdlib>
#include <set>

#include "backends/ggml/backend.h"
#include "ggml_device/abi.h"
#include "ggml_device/load_device.h"

namespace percepta::testing {
namespace {

/// The device knows a projector's weights, and the sensitive ones among them, by llama.cpp's names.
/// This back end gives it the suite's graphs with such names.
class AsProjector : public backends::Backend {
 public:
  AsProjector() {
    device_.context = this;
    device_.supports_op = [](ggml_device::Device* device, const ggml_device::Tensor* node) {
      static_cast<const AsProjector*>(device->context)->name_weight_of(*node);
      return true;
    };
    lowered_ = backends::ggml::make_backend(reinterpret_cast<ggml_backend_dev_t>(&device_),
                                            "ggml-device-cpu", {graph::Precision::kF32, 3});
  }

  std::unique_ptr<backends::Program> compile(graph::Nodes nodes) override {
    for (const graph::Node& node : nodes) {
      const auto* const linear = std::get_if<graph::Linear>(&node.op);
      if (linear != nullptr && linear->main.is_sensitive)
        sensitive_shapes_.emplace(linear->main.weight->columns, linear->main.weight->rows);
    }
    return lowered_->compile(std::move(nodes));
  }
  graph::Precision precision() const override { return lowered_->precision(); }
  std::string kernels() const override { return lowered_->kernels(); }
  int64_t weight_bytes() const override { return lowered_->weight_bytes(); }

 private:
  void name_weight_of(const ggml_device::Tensor& node) const {
    ggml_device::Tensor* const weight = node.sources[0];
    if (weight != nullptr && sensitive_shapes_.contains({weight->shape[0], weight->shape[1]}))
      weight->name = {"v.patch_embd.weight"};
  }

  ggml_device::Device device_ = *reinterpret_cast<ggml_device::Device*>(load_device());
  std::set<std::pair<int64_t, int64_t>> sensitive_shapes_;
  std::unique_ptr<backends::Backend> lowered_;
};

}  // namespace

std::unique_ptr<backends::Backend> open_ggml_device(graph::Precision precision) {
  ::setenv("PERCEPTA_PRECISION", std::string(name_of(precision)).c_str(), 1);
  return std::make_unique<AsProjector>();
}

}  // namespace percepta::testing

#include <omp.h>

#include <oneapi/dnnl/dnnl.hpp>
#include <vector>

#include "backends/cpu/gemm.h"
#include "base/isa.h"

namespace percepta::backends::cpu {
namespace {

using dnnl::memory;
using DataType = memory::data_type;
using Tag = memory::format_tag;

/// oneDNN sizes a primitive's team by the calling thread's OpenMP setting, both when it is made
/// and when it runs.
class OneThread {
 public:
  OneThread() { omp_set_num_threads(1); }
  OneThread(const OneThread&) = delete;
  OneThread& operator=(const OneThread&) = delete;
  ~OneThread() { omp_set_num_threads(before_); }

 private:
  int before_ = omp_get_max_threads();
};

class OnednnGemm : public Gemm {
 public:
  OnednnGemm(Precision precision, DataType x, DataType weights, DataType sums)
      : Gemm(precision), x_type_(x), weight_type_(weights), sums_type_(sums) {}

  std::string_view name() const override { return "oneDNN"; }

  int64_t packed_bytes(BlockShape shape) const override {
    return static_cast<int64_t>(packed_layout(shape).get_size());
  }

  void pack(const std::byte* weights, BlockShape shape, std::byte* packed) const override {
    const OneThread guard;
    memory from({{shape.depth, shape.outputs}, weight_type_, Tag::ba}, engine_,
                const_cast<std::byte*>(weights));
    memory to(packed_layout(shape), engine_, packed);
    dnnl::stream stream(engine_);
    dnnl::reorder(from, to).execute(stream, from, to);
    stream.wait();
  }

  Multiply prepare(int64_t rows, BlockShape shape) const override {
    const OneThread guard;
    const auto description = describe(rows, shape, packed_layout(shape));
    return [description, engine = engine_,
            matmul = dnnl::matmul(description)](const Product& product) {
      const OneThread running;
      // With a scratchpad of its own, each thread may run the same primitive.
      thread_local std::vector<std::byte> scratch;
      scratch.resize(std::max(scratch.size(), description.scratchpad_desc().get_size()));
      const auto at = [&](const memory::desc& layout, const std::byte* data) {
        return memory(layout, engine, const_cast<std::byte*>(data));
      };
      dnnl::stream stream(engine);
      matmul.execute(stream,
                     {{DNNL_ARG_SRC, at(description.src_desc(), product.x.first.data)},
                      {DNNL_ARG_WEIGHTS, at(description.weights_desc(), product.weights)},
                      {DNNL_ARG_DST, at(description.dst_desc(), product.sums.first.data)},
                      {DNNL_ARG_SCRATCHPAD, at(description.scratchpad_desc(), scratch.data())}});
      stream.wait();
    };
  }

 private:
  dnnl::matmul::primitive_desc describe(int64_t rows, BlockShape shape,
                                        const memory::desc& weights) const {
    const memory::desc x({rows, shape.depth}, x_type_, Tag::ab);
    const memory::desc sums({rows, shape.outputs}, sums_type_, Tag::ab);
    dnnl::primitive_attr attributes;
    attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
#if DNNL_VERSION_MAJOR >= 3
    return {engine_, x, weights, sums, attributes};
#else
    return {dnnl::matmul::desc(x, weights, sums), attributes, engine_};
#endif
  }

  /// What oneDNN likes for a typical number of rows serves every number, so weights pack once.
  memory::desc packed_layout(BlockShape shape) const {
    constexpr int64_t kTypicalRows = 192;
    const OneThread guard;
    return describe(kTypicalRows, shape, {{shape.depth, shape.outputs}, weight_type_, Tag::any})
        .weights_desc();
  }

  dnnl::engine engine_{dnnl::engine::kind::cpu, 0};
  DataType x_type_;
  DataType weight_type_;
  DataType sums_type_;
};

}  // namespace

std::unique_ptr<Gemm> make_onednn_gemm(Precision precision) {
  using enum memory::data_type;
  if (precision == Precision::kF32) return std::make_unique<OnednnGemm>(precision, f32, f32, f32);
  if (active_isa() < Isa::kAvx512) return nullptr;
  if (precision == Precision::kBf16)
    return std::make_unique<OnednnGemm>(precision, bf16, bf16, f32);
  if (precision == Precision::kInt8 && has_integer_dot())
    return std::make_unique<OnednnGemm>(precision, u8, s8, s32);
  return nullptr;
}

}  // namespace percepta::backends::cpu

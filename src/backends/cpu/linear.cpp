#include <cstring>

#include "backends/cpu/linear_tasks.h"
#include "backends/cpu/step.h"
#include "backends/cpu/window_walk.h"

namespace percepta::backends::cpu {
namespace {

/// A task is a block of rows against a block of weights, and then the epilogue of its sums.
class LinearStep : public Step {
 public:
  LinearStep(const graph::Linear& op, int64_t rows, const Gemm& gemm, int threads)
      : op_(op),
        gemm_(gemm),
        blocking_(op, gemm),
        rows_(rows),
        tasks_(rows, blocking_.count(), threads, gemm.row_blocks(rows, depth())) {}

  int64_t shared_scratch_bytes() const override {
    return is_quantized() ? rows_ * (row_bytes() + bytes_of(Type::kF32)) : 0;
  }

  int64_t scratch_bytes() const override {
    if (is_staged()) return product_bytes() + tasks_.most_rows() * row_bytes();
    return std::max(product_bytes(), is_quantized() ? depth() * bytes_of(Type::kF32) : 0);
  }

  void load(WeightStore& store) override {
    weights_ = &store.packed(op_, gemm_);
    bias_ = store.floats(op_.main.bias);
    factor_bias_ = store.floats(op_.factor.bias);
  }

  void run(const Frame& frame) const override {
    const Matrix x = is_quantized() ? quantize(frame) : frame.inputs[0];
    parallel_for(frame.threads, tasks_.count(), [&](int64_t index, int worker) {
      const auto [rows, block] = tasks_[index];
      const int64_t columns = blocking_.shape(block).outputs;
      std::byte* const scratch = frame.scratch(worker);
      const Matrix sums{{scratch, Type::kF32}, rows.size, columns, columns};
      const Product product{
          .x = is_staged() ? stage(x, rows, scratch + product_bytes()) : x.part(rows),
          .weights = weights_->block(block),
          .compact = blocking_.shape(block).compact,
          .weight_scales = is_quantized() ? nullptr : weights_->scales_of(block),
          .sums = sums,
          .next_weights = weights_->block(tasks_[(index + frame.threads) % tasks_.count()].block),
          .destination = frame.output.part(rows, blocking_.outputs(block)),
          .epilogue = epilogue_of(sums, rows, block, frame),
          .scratch = scratch + sums_bytes()};
      gemm_.kernels().multiply(product);
      if (!gemm_.uses_amx()) row_kernels().finish(product.epilogue, product.destination);
    });
  }

 private:
  int64_t depth() const { return blocking_.shape(0).depth; }
  /// Of the rows that this step quantizes or stages.
  int64_t stride() const {
    if (gemm_.uses_amx()) return spread_stride(depth(), gemm_.operands());
    return is_quantized() ? gemm_.quantizer()->x.bytes(depth()) / bytes_of(gemm_.operands())
                          : depth();
  }
  int64_t row_bytes() const { return stride() * bytes_of(gemm_.operands()); }
  int64_t sums_bytes() const {
    return round_up(tasks_.most_rows() + kSpareRows, kAmxSide) *
           round_up(blocking_.shape(0).outputs, kAmxSide) * bytes_of(Type::kF32);
  }
  int64_t product_bytes() const { return sums_bytes() + gemm_.scratch_bytes(tasks_.most_rows()); }
  bool is_quantized() const { return gemm_.quantizer() != nullptr; }
  bool is_staged() const {
    return !is_quantized() && (op_.window != nullptr || depth() != op_.main.weight->columns);
  }

  float* row_scales(const Frame& frame) const {
    return reinterpret_cast<float*>(frame.shared_scratch + rows_ * row_bytes());
  }

  Matrix quantize(const Frame& frame) const {
    const Matrix& x = frame.inputs[0];
    const Matrix quantized{{frame.shared_scratch, gemm_.operands()}, rows_, depth(), stride()};
    float* const scales = row_scales(frame);
    const auto quantize_row = gemm_.quantizer()->x.quantize;
    frame.for_rows(x, [&](graph::Range rows, int worker) {
      auto* const scratch = reinterpret_cast<float*>(frame.scratch(worker));
      for (int64_t r = rows.begin; r < rows.end(); ++r) {
        scales[r] = quantize_row(x.row(r), x.columns, scratch, quantized.row(r).data).scale;
      }
    });
    return quantized;
  }

  /// Lays out what a convolution's window covers, or pads rows to whole words.
  Matrix stage(const Matrix& x, graph::Range rows, std::byte* memory) const {
    const Matrix staged{{memory, x.first.type}, rows.size, depth(), stride()};
    const int64_t input_bytes = x.columns * bytes_of(x.first.type);
    std::memset(memory, 0, rows.size * stride() * bytes_of(x.first.type));
    if (op_.window == nullptr) {
      for (int64_t r = 0; r < rows.size; ++r) {
        std::memcpy(staged.row(r).data, x.row(rows.begin + r).data, input_bytes);
      }
      return staged;
    }
    WindowWalk walk(*op_.window, rows.begin);
    for (int64_t r = 0; r < rows.size; ++r) {
      walk.step([&](const Covered& covered) {
        std::memcpy(staged.row(r).data + covered.first_cell * input_bytes,
                    x.row(covered.first_row).data, covered.count * input_bytes);
      });
    }
    return staged;
  }

  Epilogue epilogue_of(const Matrix& sums, graph::Range rows, int64_t block,
                       const Frame& frame) const {
    const graph::Range outputs = blocking_.outputs(block);
    const auto part_of = [&](const float* bias) {
      return bias != nullptr ? bias + outputs.begin : nullptr;
    };
    Epilogue epilogue{.values = sums, .bias = part_of(bias_), .activation = op_.activation};
    if (op_.factor.weight != nullptr) {
      epilogue.factor = sums.part({0, rows.size}, {sums.columns / 2, outputs.size});
      epilogue.factor_bias = part_of(factor_bias_);
    }
    if (is_quantized() && gemm_.quantizer()->leaves_integers) {
      const auto scales_from = [&](int64_t column) {
        const int64_t first = block * Blocking::kMaxColumns + column;
        return Scales{row_scales(frame) + rows.begin, &weights_->scales[first],
                      &weights_->offsets[first]};
      };
      epilogue.scales = scales_from(0);
      epilogue.factor_scales = scales_from(sums.columns / 2);
    }
    if (frame.inputs.size() == 2) epilogue.residual = frame.inputs[1].part(rows, outputs);
    return epilogue;
  }

  const graph::Linear& op_;
  const Gemm& gemm_;
  Blocking blocking_;
  int64_t rows_;
  LinearTasks tasks_;
  const PackedWeights* weights_ = nullptr;
  const float* bias_ = nullptr;
  const float* factor_bias_ = nullptr;
};

const Gemm& gemm_for(const graph::Linear& op, const Context& context) {
  if (op.main.is_sensitive) return context.f32_gemm;
  const Gemm& gemm = op.main.needs_16_bits ? context.wide_gemm : context.gemm;
  const Quantizer* const quantizer = gemm.quantizer();
  const int64_t depth = op.main.weight->columns;
  const bool suits =
      quantizer == nullptr ||
      (op.window == nullptr && (depth >= quantizer->block || context.pads_short_rows) &&
       depth <= quantizer->max_depth);
  return suits ? gemm : context.stored_gemm;
}

}  // namespace

std::unique_ptr<Step> make_step(const graph::Linear& op, int64_t rows, const Context& context,
                                int threads) {
  return std::make_unique<LinearStep>(op, rows, gemm_for(op, context), threads);
}

}  // namespace percepta::backends::cpu

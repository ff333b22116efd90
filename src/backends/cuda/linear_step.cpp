#include "backends/cuda/hopper/kernels.h"
#include "backends/cuda/steps.h"

namespace percepta::backends::cuda {
namespace {

bool cublas_finishes(const graph::Linear& op, const Frame& shapes) {
  const Matrix& y = shapes.output;
  if (shapes.inputs.size() == 2)
    return op.activation == Activation::kNone && !y.is_bf16 && shapes.inputs[1].stride == y.stride;
  // cuBLASLt's GELU is too coarse for a result in f32.
  return op.activation == Activation::kNone ||
         (op.activation == Activation::kGeluTanh && y.is_bf16);
}

/// How a linear is computed. The scratch memory holds the staged input, and then the sums or the
/// split weight.
struct LinearForm {
  decltype(&multiply) ours = nullptr;  ///< Null if cuBLASLt multiplies.
  Matrix staged;                       ///< Each is without rows if it is not needed.
  Matrix sums;                         ///< These are for a second kernel to finish.
  Matrix split_weight;                 ///< With this, the staged input is split too.

  LinearForm(const graph::Linear& op, const Frame& shapes, const Shared& shared) {
    const Matrix& x = shapes.inputs[0];
    const Matrix& y = shapes.output;
    const int64_t depth = round_up(op.main.weight->columns, kProductMultiple);
    if (op.window || x.stride % kProductMultiple != 0)
      staged =
          Matrix::dense(x.is_bf16, y.rows, product_stride(depth)).part(0, static_cast<int>(depth));
    const bool has_residual = shapes.inputs.size() == 2;
    const bool is_gated = op.factor.weight != nullptr;
    const bool has_whole_rows = y.stride % kProductMultiple == 0;
    const bool has_wgmma = shared.multiplies_with_wgmma();
    const bool wgmma_finishes = has_wgmma && has_whole_rows &&
                                hopper::fuses(op.activation, is_gated, has_residual, y.is_bf16);
    if (!x.is_bf16 && !y.is_bf16 && wgmma_finishes && !op.window) {
      // Six products on wgmma take less than half the time of one in f32.
      ours = hopper::multiply;
      staged = Matrix::dense(true, y.rows, kSplitTerms * depth);
      split_weight = Matrix::dense(true, round_up(y.columns, kProductMultiple), staged.columns);
      return;
    }
    if (!x.is_bf16) {
      ours = multiply_floats;
      return;
    }
    if (has_wgmma) {
      ours = hopper::multiply;
      if (wgmma_finishes) return;
    } else if (has_whole_rows && !is_gated && cublas_finishes(op, shapes)) {
      return;
    } else if (shared.fuses_epilogues) {
      ours = multiply;
      return;
    }
    sums = Matrix::dense(y.is_bf16, y.rows,
                         round_up(y.columns, kProductMultiple) * (is_gated ? 2 : 1));
  }
};

/// Is given x with its padding.
using Multiply = std::function<void(const Matrix& x, const Frame& frame)>;

Multiply multiplication_of(const graph::Linear& op, const LinearForm& form, const Matrix& x_shape,
                           const Matrix& y_shape, Shared& shared) {
  const bool is_split = form.split_weight.rows > 0;
  const Matrix weight =
      shared.weights.padded(op.main.weight, op.factor.weight, x_shape.is_bf16 && !is_split);
  const auto residual_of = [](const Frame& frame) {
    return frame.inputs.size() == 2 ? frame.inputs[1] : Matrix{};
  };
  if (form.ours == nullptr && form.sums.rows == 0) {
    const void* const bias = shared.weights.padded_bias(op.main.bias, y_shape.is_bf16).data;
    const auto product =
        shared.products->of({x_shape, y_shape.with_padding(), weight, op.activation}, bias);
    return [=](const Matrix& x, const Frame& frame) {
      product->enqueue({x.data, weight.data, bias, residual_of(frame).data, frame.output.data},
                       frame.workspace, frame.stream);
    };
  }

  const bool is_gated = op.factor.weight != nullptr;
  const auto epilogue_of =
      [=, fixed = Epilogue{.bias = shared.weights.padded_bias(op.main.bias, false),
                           .activation = op.activation,
                           .is_gated = is_gated,
                           .factor_bias = shared.weights.padded_bias(op.factor.bias, false)}](
          const Frame& frame) {
        Epilogue epilogue = fixed;
        epilogue.residual = residual_of(frame);
        return epilogue;
      };
  if (is_split) {
    return [=](const Matrix& x, const Frame& frame) {
      const Matrix split = form.split_weight.at(frame.scratch + form.staged.bytes());
      const Matrix y = frame.output.with_padding();
      split_into_bf16(weight, false, split, frame.stream);
      // Sums that started from the bias would be cut off at its magnitude, small terms too.
      finish({}, {}, epilogue_of(frame), y, frame.stream);
      form.ours(x, split, {.residual = y}, y, frame.stream);
    };
  }
  if (form.sums.rows == 0) {
    return [=](const Matrix& x, const Frame& frame) {
      form.ours(x, weight, epilogue_of(frame), frame.output.with_padding(), frame.stream);
    };
  }
  const auto product =
      form.ours == nullptr ? shared.products->of({x_shape, form.sums, weight}) : nullptr;
  return [=](const Matrix& x, const Frame& frame) {
    const Matrix sums = form.sums.at(frame.scratch + form.staged.bytes());
    if (product) {
      product->enqueue({.x = x.data, .weight = weight.data, .y = sums.data}, frame.workspace,
                       frame.stream);
    } else {
      form.ours(x, weight, {}, sums, frame.stream);
    }
    const int each = sums.columns / (is_gated ? 2 : 1);
    finish(sums.part(0, each), sums.part(sums.columns - each, each), epilogue_of(frame),
           frame.output.with_padding(), frame.stream);
  };
}

}  // namespace

int64_t scratch_bytes_of(const graph::Linear& op, const Frame& shapes, const Shared& shared) {
  const LinearForm form(op, shapes, shared);
  return form.staged.bytes() + form.sums.bytes() + form.split_weight.bytes();
}

Step make_step(const graph::Linear& op, const Frame& shapes, const Supplies& supplies) {
  const LinearForm form(op, shapes, supplies.shared);
  const Matrix x_shape = form.staged.rows > 0 ? form.staged : shapes.inputs[0].with_padding();
  const Multiply multiplication =
      multiplication_of(op, form, x_shape, shapes.output, supplies.shared);
  const ConvolutionTable window =
      op.window ? ConvolutionTable(*op.window, supplies.tables) : ConvolutionTable();
  return [=, &op](const Frame& frame) {
    const Matrix x = x_shape.at(form.staged.rows > 0 ? frame.scratch : frame.inputs[0].data);
    if (op.window) {
      unfold(frame.inputs[0], window.in(frame), x, frame.stream);
    } else if (form.split_weight.rows > 0) {
      split_into_bf16(frame.inputs[0], true, x, frame.stream);
    } else if (form.staged.rows > 0) {
      copy(frame.inputs[0], x, frame.stream);
    }
    multiplication(x, frame);
  };
}

}  // namespace percepta::backends::cuda

#include "backends/cuda/steps.h"

#include "backends/cuda/upload.h"
#include "graph/tables.h"

namespace percepta::backends::cuda {
namespace {

static_assert(sizeof(Tap) == sizeof(graph::Blend::Tap));

struct StepMaker {
  const Frame& shapes;
  const Supplies& supplies;

  Matrix floats(const graph::Weight& weight) const { return supplies.shared.weights.plain(weight); }

  Step operator()(const graph::Patches& op) const {
    return [&op, offsets = offsets_of_pieces(op)](const Frame& frame) {
      Patching patching{.side = op.side, .channels = op.channels, .scale = op.normalization.scale};
      std::ranges::copy(op.normalization.mean, patching.mean);
      std::ranges::copy(op.normalization.deviation, patching.deviation);
      Matrix y = frame.output.with_padding();
      for (size_t p = 0; p < op.pieces.size(); ++p) {
        patching.piece = reinterpret_cast<const PieceHeader*>(frame.pieces + offsets[p]);
        patching.width = op.pieces[p].width;
        y.rows = (op.pieces[p] / op.side).area();
        if (y.rows > 0) cut_patches(patching, y, frame.stream);
        y.data = static_cast<std::byte*>(y.data) + y.rows * y.stride * y.value_bytes();
      }
    };
  }

  /// The host has looked the rows up.
  Step operator()(const graph::Tokens& /*op*/) const {
    return [](const Frame& frame) {
      const Matrix& y = frame.output;
      copy(Matrix::dense(false, y.rows, y.columns).at(frame.pieces), y, frame.stream);
    };
  }

  Step operator()(const graph::Linear& op) const { return make_step(op, shapes, supplies); }
  Step operator()(const graph::Attention& op) const { return make_step(op, shapes, supplies); }

  Step operator()(const graph::Depthwise& op) const {
    return [window = ConvolutionTable(*op.window, supplies.tables),
            weight = floats(op.affine.weight), bias = floats(op.affine.bias)](const Frame& frame) {
      convolve_depthwise(frame.inputs[0], window.in(frame), weight, bias, frame.output,
                         frame.stream);
    };
  }

  Step operator()(const graph::Rope& op) const {
    return [angles = RotaryTable(*op.rotations, supplies.tables)](const Frame& frame) {
      rotate(frame.inputs[0], angles.in(frame), frame.output, frame.stream);
    };
  }

  Step operator()(const graph::Norm& op) const {
    return [&op, gain = floats(op.gain), bias = floats(op.bias)](const Frame& frame) {
      normalise(frame.inputs[0], op.kind == graph::NormKind::kLayer, op.epsilon, gain, bias,
                frame.output, frame.stream);
    };
  }

  Step operator()(const graph::CumulativeNorm& op) const {
    const Table firsts = supplies.tables.add(&op, 0, [&] {
      std::vector<int32_t> rows;
      for (const auto [first, length] : op.sequences)
        rows.insert(rows.end(), length, static_cast<int32_t>(first));
      return rows;
    });
    return [firsts, epsilon = op.epsilon](const Frame& frame) {
      normalise_cumulatively(frame.inputs[0], firsts.in(frame), epsilon,
                             reinterpret_cast<float*>(frame.scratch), frame.output, frame.stream);
    };
  }

  Step operator()(const graph::Softmax& /*op*/) const {
    return [](const Frame& frame) { softmax(frame.inputs[0], frame.output, frame.stream); };
  }

  Step operator()(const graph::Route& op) const {
    return [chosen = op.chosen, bias = floats(op.bias)](const Frame& frame) {
      route(frame.inputs[0], bias, chosen, graph::Route::kLeastTotal, frame.output, frame.stream);
    };
  }

  Step operator()(const graph::Mixture& /*op*/) const {
    fail(Fault::kInternal, "a mixture has reached the CUDA back end whole");
  }

  Step operator()(const graph::Clamp& op) const {
    return [low = op.low->values()[0], high = op.high->values()[0]](const Frame& frame) {
      clamp(frame.inputs[0], low, high, frame.output, frame.stream);
    };
  }

  Step operator()(const graph::Unary& op) const {
    return [activation = op.activation](const Frame& frame) {
      finish(frame.inputs[0], {}, {.activation = activation}, frame.output, frame.stream);
    };
  }

  Step operator()(const graph::Binary& op) const {
    return [adds = op.kind == graph::Binary::Kind::kAdd](const Frame& frame) {
      const Epilogue epilogue =
          adds ? Epilogue{.residual = frame.inputs[1]} : Epilogue{.is_gated = true};
      finish(frame.inputs[0], frame.inputs[1], epilogue, frame.output, frame.stream);
    };
  }

  Step operator()(const graph::Gather& op) const {
    return [indices = supplies.tables.add(op.rows)](const Frame& frame) {
      int64_t first = 0;
      for (const Matrix& x : frame.inputs) {
        gather(x, first, indices.in(frame), frame.output, frame.stream);
        first += x.rows;
      }
    };
  }

  Step operator()(const graph::Blend& op) const {
    return [taps = supplies.tables.add(op.taps),
            starts = supplies.tables.add(op.starts)](const Frame& frame) {
      blend(frame.inputs[0], reinterpret_cast<const Tap*>(taps.in(frame)), starts.in(frame),
            frame.output, frame.stream);
    };
  }

  Step operator()(const graph::Join& /*op*/) const {
    return [](const Frame& frame) {
      int first = 0;
      for (const Matrix& x : frame.inputs) {
        copy(x, frame.output.part(first, x.columns), frame.stream);
        first += x.columns;
      }
    };
  }

  Step operator()(const graph::Constant& /*op*/) const { return nullptr; }
  Step operator()(const graph::Slice& /*op*/) const { return nullptr; }
  Step operator()(const graph::Reshape& /*op*/) const { return nullptr; }
};

}  // namespace

ConvolutionTable::ConvolutionTable(const graph::ConvWindow& window, Tables& tables)
    : rows_(tables.add(&window, 0, [&] { return covered_rows(window, -1); })),
      cells_(static_cast<int>(window.kernel.area())) {}

RotaryTable::RotaryTable(const graph::Rotations& rotations, Tables& tables)
    : shape_(
          Matrix::dense(false, std::ssize(rotations.cosines) / rotations.pairs, rotations.pairs)),
      cosines_(tables.add(rotations.cosines)),
      sines_(tables.add(rotations.sines)) {}

Angles RotaryTable::in(const Frame& frame) const {
  return {shape_.at(cosines_.in(frame)), shape_.at(sines_.in(frame))};
}

int64_t padded_rows(const graph::Node& node, graph::Type /*type*/) {
  const bool pads =
      node.is<graph::Patches>() || (node.is<graph::Linear>() && node.inputs.size() == 1);
  return pads ? product_stride(node.columns) : node.columns;
}

int64_t scratch_bytes_of(const graph::Node& node, const Frame& shapes, const Shared& shared) {
  if (const auto* op = std::get_if<graph::Linear>(&node.op))
    return scratch_bytes_of(*op, shapes, shared);
  if (const auto* op = std::get_if<graph::Attention>(&node.op))
    return scratch_bytes_of(*op, shapes, shared);
  return node.is<graph::CumulativeNorm>() ? Matrix::dense(false, node.rows, 2).bytes() : 0;
}

Step make_step(const graph::Node& node, const Frame& shapes, const Supplies& supplies) {
  return std::visit(StepMaker{shapes, supplies}, node.op);
}

}  // namespace percepta::backends::cuda

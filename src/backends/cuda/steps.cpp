#include "backends/cuda/steps.h"

#include "base/numbers.h"
#include "graph/tables.h"

namespace percepta::backends::cuda {
namespace {

static_assert(sizeof(Tap) == sizeof(graph::Blend::Tap));

Matrix dense(bool is_bf16, int64_t rows, int64_t columns) {
  return {nullptr, is_bf16, rows, static_cast<int>(columns), columns};
}

int64_t bytes_of(const Matrix& matrix) {
  return round_up(matrix.rows * matrix.stride * (matrix.is_bf16 ? 2 : 4), 256);
}

Matrix at(std::byte* memory, Matrix shape) {
  shape.data = memory;
  return shape;
}

/// A linear is one call of cuBLASLt where its shapes and its epilogue allow. Otherwise its input
/// is first staged in the scratch memory, or its sums go there to be finished.
struct LinearForm {
  Matrix staged;  ///< Without rows if it is not needed.
  Matrix sums;

  LinearForm(const graph::Linear& op, const Frame& shapes) {
    const Matrix& x = shapes.inputs[0];
    const Matrix& y = shapes.output;
    const int64_t depth = round_up(op.main.weight->columns, kProductMultiple);
    if (op.window || depth != x.columns) staged = dense(x.is_bf16, y.rows, depth);
    const bool has_residual = shapes.inputs.size() == 2;
    // cuBLASLt's GELU is too coarse for f32.
    const bool fuses_activation =
        op.activation == graph::Activation::kNone ||
        (op.activation == graph::Activation::kGeluTanh && y.is_bf16 && !has_residual);
    const bool fuses_residual =
        !has_residual || (!y.is_bf16 && shapes.inputs[1].stride == y.stride);
    const bool is_gated = op.factor.weight != nullptr;
    if (is_gated || !fuses_activation || !fuses_residual || y.columns % kProductMultiple != 0 ||
        (y.is_bf16 && !x.is_bf16)) {
      sums = dense(x.is_bf16 && y.is_bf16, y.rows,
                   round_up(y.columns, kProductMultiple) * (is_gated ? 2 : 1));
    }
  }
};

/// The scratch memory of an attention holds the rotated queries and keys, and then the terms.
struct AttentionForm {
  Matrix q;
  Matrix k;
  Matrix terms;

  AttentionForm(const graph::Attention& op, const Frame& shapes) {
    const std::vector<Matrix>& inputs = shapes.inputs;
    if (op.rotations) {
      q = dense(inputs[0].is_bf16, inputs[0].rows, inputs[0].columns);
      k = dense(inputs[1].is_bf16, inputs[1].rows, inputs[1].columns);
    }
    if (op.grid && op.grid->height > 1)
      terms = dense(false, inputs[0].rows, op.heads * (op.grid->width + op.grid->height));
  }
};

std::vector<QueryTile> tiles_of(const std::vector<graph::Segment>& segments, int most) {
  std::vector<QueryTile> tiles;
  const auto narrow = [](int64_t row) { return static_cast<int32_t>(row); };
  for (const auto& [queries, keys, band] : segments) {
    for (int64_t first = queries.begin; first < queries.end(); first += most) {
      const graph::Range own{first, std::min<int64_t>(most, queries.end() - first)};
      const graph::Range seen = band.visible(own, keys);
      tiles.push_back({.first_query = narrow(own.begin),
                       .queries = narrow(own.size),
                       .first_key = narrow(keys.begin),
                       .keys = narrow(keys.size),
                       .before = band.before,
                       .after = band.after,
                       .seen_begin = narrow(seen.begin - keys.begin),
                       .seen_end = narrow(seen.end() - keys.begin)});
    }
  }
  return tiles;
}

struct StepMaker {
  const Frame& shapes;
  Supplies& supplies;

  Matrix floats(const graph::Weight& weight) const { return supplies.weights.plain(weight); }

  Covered covered(const graph::ConvWindow& window) const {
    return {supplies.table(&window, 0, [&] { return covered_rows(window, -1); }),
            static_cast<int>(window.kernel.area())};
  }

  std::array<Matrix, 2> angles(const graph::Rotations& rotations) const {
    const auto table = [&](const std::vector<float>& values) {
      Matrix matrix = dense(false, std::ssize(values) / rotations.pairs, rotations.pairs);
      matrix.data = supplies.table(&values, 0, [&] { return values; });
      return matrix;
    };
    return {table(rotations.cosines), table(rotations.sines)};
  }

  Step operator()(const graph::Patches& op) const {
    return [&op, offsets = offsets_of_pieces(op)](const Frame& frame) {
      Patching patching{.side = op.side, .channels = op.channels, .scale = op.normalization.scale};
      std::ranges::copy(op.normalization.mean, patching.mean);
      std::ranges::copy(op.normalization.deviation, patching.deviation);
      Matrix y = frame.output;
      for (size_t p = 0; p < op.pieces.size(); ++p) {
        patching.piece = reinterpret_cast<const PieceHeader*>(frame.pieces + offsets[p]);
        patching.width = op.pieces[p].width;
        y.rows = (op.pieces[p] / op.side).area();
        if (y.rows > 0) cut_patches(patching, y, frame.stream);
        y.data = static_cast<std::byte*>(y.data) + y.rows * y.stride * (y.is_bf16 ? 2 : 4);
      }
    };
  }

  /// The host has looked the rows up.
  Step operator()(const graph::Tokens& /*op*/) const {
    return [](const Frame& frame) {
      const Matrix& y = frame.output;
      finish({at(frame.pieces, dense(false, y.rows, y.columns))}, y, frame.stream);
    };
  }

  Step operator()(const graph::Linear& op) const {
    const LinearForm form(op, shapes);
    const bool is_direct = form.sums.rows == 0;
    const Matrix x_shape = form.staged.rows > 0 ? form.staged : shapes.inputs[0];
    const Product product(
        supplies.cublas,
        {x_shape, is_direct ? shapes.output : form.sums,
         supplies.weights.padded(op.main.weight, op.factor.weight, x_shape.is_bf16),
         is_direct ? supplies.weights.plain(op.main.bias, shapes.output.is_bf16).data : nullptr,
         is_direct && op.activation == graph::Activation::kGeluTanh});
    const Covered window = op.window ? covered(*op.window) : Covered{};
    const Epilogue fixed{.bias = is_direct ? Matrix{} : floats(op.main.bias),
                         .activation = op.activation,
                         .factor_bias = floats(op.factor.bias)};
    return [=, is_gated = op.factor.weight != nullptr](const Frame& frame) {
      Matrix x = frame.inputs[0];
      if (form.staged.rows > 0) {
        x = at(frame.scratch, form.staged);
        if (window.cells > 0) unfold(frame.inputs[0], window, x, frame.stream);
        if (window.cells == 0) finish({frame.inputs[0]}, x, frame.stream);
      }
      const Matrix& y = frame.output;
      Epilogue epilogue = fixed;
      if (frame.inputs.size() == 2) epilogue.residual = frame.inputs[1];
      if (is_direct)
        return product.enqueue(x.data, epilogue.residual.data, y.data, frame.workspace,
                               frame.stream);
      const Matrix sums = at(frame.scratch + bytes_of(form.staged), form.sums);
      product.enqueue(x.data, nullptr, sums.data, frame.workspace, frame.stream);
      epilogue.values = sums.part(0, y.columns);
      if (is_gated) epilogue.factor = sums.part(sums.columns / 2, y.columns);
      finish(epilogue, y, frame.stream);
    };
  }

  Step operator()(const graph::Depthwise& op) const {
    return [window = covered(*op.window), weight = floats(op.affine.weight),
            bias = floats(op.affine.bias)](const Frame& frame) {
      convolve_depthwise(frame.inputs[0], window, weight, bias, frame.output, frame.stream);
    };
  }

  Step operator()(const graph::Rope& op) const {
    return [tables = angles(*op.rotations)](const Frame& frame) {
      rotate(frame.inputs[0], tables[0], tables[1], frame.output, frame.stream);
    };
  }

  Step operator()(const graph::Attention& op) const {
    int64_t longest = 0;
    for (const graph::Segment& segment : *op.segments)
      longest = std::max(longest, segment.queries.size);
    const int most = tile_queries_for(shapes.output.columns / op.heads, longest);
    const std::vector<QueryTile> tiles = tiles_of(*op.segments, most);
    const Size grid = op.grid.value_or(Size{});
    const Attention fixed{
        .heads = op.heads,
        .scale = op.scale,
        .soft_cap = op.soft_cap,
        .tiles = supplies.table(op.segments.get(), most, [&] { return std::span(tiles); }),
        .tile_count = static_cast<int>(tiles.size()),
        .tile_queries = most,
        .grid_width = grid.width,
        .grid_height = grid.height};
    const auto tables = op.rotations ? angles(*op.rotations) : std::array<Matrix, 2>{};
    return [=, form = AttentionForm(op, shapes)](const Frame& frame) {
      const auto rotated = [&](const Matrix& x, const Matrix& y) {
        if (y.rows > 0) rotate(x, tables[0], tables[1], y, frame.stream);
        return y.rows > 0 ? y : x;
      };
      Attention work = fixed;
      work.q = rotated(frame.inputs[0], at(frame.scratch, form.q));
      work.k = rotated(frame.inputs[1], at(frame.scratch + bytes_of(form.q), form.k));
      work.v = frame.inputs[2];
      work.y = frame.output;
      if (work.grid_width > 0) {
        work.position_q = frame.inputs[3];
        work.table = frame.inputs[4];
        work.terms = reinterpret_cast<float*>(frame.scratch + bytes_of(form.q) + bytes_of(form.k));
      }
      attend(work, frame.stream);
    };
  }

  Step operator()(const graph::Norm& op) const {
    return [&op, gain = floats(op.gain), bias = floats(op.bias)](const Frame& frame) {
      normalise(frame.inputs[0], op.kind == graph::NormKind::kLayer, op.epsilon, gain, bias,
                frame.output, frame.stream);
    };
  }

  Step operator()(const graph::CumulativeNorm& op) const {
    const int32_t* const firsts = supplies.table(&op, 0, [&] {
      std::vector<int32_t> rows;
      for (const auto [first, length] : op.sequences)
        rows.insert(rows.end(), length, static_cast<int32_t>(first));
      return rows;
    });
    return [firsts, epsilon = op.epsilon](const Frame& frame) {
      normalise_cumulatively(frame.inputs[0], firsts, epsilon,
                             reinterpret_cast<float*>(frame.scratch), frame.output, frame.stream);
    };
  }

  Step operator()(const graph::Softmax& /*op*/) const {
    return [](const Frame& frame) { softmax(frame.inputs[0], frame.output, frame.stream); };
  }

  Step operator()(const graph::Clamp& op) const {
    return [low = op.low->values()[0], high = op.high->values()[0]](const Frame& frame) {
      clamp(frame.inputs[0], low, high, frame.output, frame.stream);
    };
  }

  Step operator()(const graph::Unary& op) const {
    return [activation = op.activation](const Frame& frame) {
      finish({.values = frame.inputs[0], .activation = activation}, frame.output, frame.stream);
    };
  }

  Step operator()(const graph::Binary& op) const {
    return [adds = op.kind == graph::Binary::Kind::kAdd](const Frame& frame) {
      Epilogue epilogue{frame.inputs[0]};
      (adds ? epilogue.residual : epilogue.factor) = frame.inputs[1];
      finish(epilogue, frame.output, frame.stream);
    };
  }

  Step operator()(const graph::Gather& op) const {
    return [indices = supplies.table(&op, 0, [&] { return op.rows; })](const Frame& frame) {
      int64_t first = 0;
      for (const Matrix& x : frame.inputs) {
        gather(x, first, indices, frame.output, frame.stream);
        first += x.rows;
      }
    };
  }

  Step operator()(const graph::Blend& op) const {
    return [taps = supplies.table(&op, 0, [&] { return op.taps; }),
            starts = supplies.table(&op, 1, [&] { return op.starts; })](const Frame& frame) {
      blend(frame.inputs[0], reinterpret_cast<const Tap*>(taps), starts, frame.output,
            frame.stream);
    };
  }

  Step operator()(const graph::Join& /*op*/) const {
    return [](const Frame& frame) {
      int first = 0;
      for (const Matrix& x : frame.inputs) {
        finish({x}, frame.output.part(first, x.columns), frame.stream);
        first += x.columns;
      }
    };
  }

  Step operator()(const graph::Constant& /*op*/) const { return nullptr; }
  Step operator()(const graph::Slice& /*op*/) const { return nullptr; }
  Step operator()(const graph::Reshape& /*op*/) const { return nullptr; }
};

}  // namespace

std::vector<int64_t> offsets_of_pieces(const graph::Patches& op) {
  constexpr int64_t kHeader = sizeof(PieceHeader);
  std::vector<int64_t> offsets{0};
  for (const Size piece : op.pieces)
    offsets.push_back(offsets.back() + round_up(kHeader + 4 * piece.area() * op.channels, 256));
  return offsets;
}

int64_t scratch_bytes_of(const graph::Node& node, const Frame& shapes) {
  if (const auto* op = std::get_if<graph::Linear>(&node.op)) {
    const LinearForm form(*op, shapes);
    return bytes_of(form.staged) + bytes_of(form.sums);
  }
  if (const auto* op = std::get_if<graph::Attention>(&node.op)) {
    const AttentionForm form(*op, shapes);
    return bytes_of(form.q) + bytes_of(form.k) + bytes_of(form.terms);
  }
  return node.is<graph::CumulativeNorm>() ? bytes_of(dense(false, node.rows, 2)) : 0;
}

Step make_step(const graph::Node& node, const Frame& shapes, Supplies& supplies) {
  return std::visit(StepMaker{shapes, supplies}, node.op);
}

}  // namespace percepta::backends::cuda

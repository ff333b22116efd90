#include "backends/reference/reference.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "graph/tables.h"

namespace percepta::backends::reference {
namespace {

using namespace graph;  // NOLINT(google-build-using-namespace)

struct Matrix {
  int64_t rows = 0;
  int64_t columns = 0;
  std::vector<float> values;

  Matrix(int64_t row_count, int64_t column_count)
      : rows(row_count), columns(column_count), values(rows * columns) {}
  explicit Matrix(const Weight& weight)
      : rows(weight->rows), columns(weight->columns), values(weight->values()) {}

  const float* row(int64_t r) const { return values.data() + r * columns; }
  double operator()(int64_t r, int64_t c) const { return row(r)[c]; }
  void set(int64_t r, int64_t c, double value) {
    values[r * columns + c] = static_cast<float>(value);
  }

  template <class ValueAt>
  void fill(const ValueAt& value_at) {
    for (int64_t r = 0; r < rows; ++r) {
      for (int64_t c = 0; c < columns; ++c) set(r, c, value_at(r, c));
    }
  }
};

std::vector<float> values_or(const Weight& vector, int64_t length, float absent) {
  return vector != nullptr ? vector->values() : std::vector(length, absent);
}

double dot(const float* a, const float* b, int64_t length) {
  return std::inner_product(a, a + length, b, 0.0, std::plus(), std::multiplies<double>());
}

double activated(Activation activation, double x) {
  using std::numbers::pi;
  switch (activation) {
    case Activation::kNone:
      break;
    case Activation::kGelu:
      return 0.5 * x * (1 + std::erf(x / std::numbers::sqrt2));
    case Activation::kGeluTanh:
      return 0.5 * x * (1 + std::tanh(std::sqrt(2 / pi) * (x + 0.044715 * x * x * x)));
    case Activation::kQuickGelu:
      return x / (1 + std::exp(-1.702 * x));
    case Activation::kSilu:
      return x / (1 + std::exp(-x));
    case Activation::kRelu:
      return std::max(x, 0.0);
    case Activation::kReluSquared:
      return std::max(x, 0.0) * x;
    case Activation::kTanh:
      return std::tanh(x);
    case Activation::kSigmoid:
      return 1 / (1 + std::exp(-x));
    case Activation::kHardSigmoid:
      return std::clamp(x / 6 + 0.5, 0.0, 1.0);
    case Activation::kHardSwish:
      return x * std::clamp(x / 6 + 0.5, 0.0, 1.0);
  }
  return x;
}

void apply_softmax(std::vector<double>& values) {
  const double highest = std::ranges::max(values);
  for (double& value : values) value = std::exp(value - highest);
  const double total = std::reduce(values.begin(), values.end());
  for (double& value : values) value /= total;
}

Matrix product(const Matrix& x, const Affine& affine) {
  const Matrix weight(affine.weight);
  const std::vector<float> bias = values_or(affine.bias, weight.rows, 0);
  Matrix y(x.rows, weight.rows);
  y.fill([&](int64_t r, int64_t c) { return dot(x.row(r), weight.row(c), x.columns) + bias[c]; });
  return y;
}

Matrix rotated(const Matrix& x, const Rotations& rotations) {
  const int64_t pairs = rotations.pairs;
  Matrix y(x.rows, x.columns);
  y.fill([&](int64_t r, int64_t c) {
    const int64_t angle = r * pairs + c % pairs;
    const double partner = c % (2 * pairs) < pairs ? -x(r, c + pairs) : x(r, c - pairs);
    return x(r, c) * rotations.cosines[angle] + partner * rotations.sines[angle];
  });
  return y;
}

/// For each of the window's `positions`, all that it covers.
Matrix unfolded(const Matrix& x, const ConvWindow& window, int64_t positions) {
  Matrix y(positions, window.kernel.area() * x.columns);
  int64_t r = 0;
  int64_t first_pixel = 0;
  for (const Size map : window.maps) {
    const Size output = window.output_of(map);
    for (int64_t position = 0; position < output.area(); ++position, ++r) {
      for (int64_t c = 0; c < y.columns; ++c) {
        const int64_t cell = c / x.columns;
        const int64_t left =
            position % output.width * window.stride - window.before.x + cell % window.kernel.width;
        const int64_t top =
            position / output.width * window.stride - window.before.y + cell / window.kernel.width;
        if (left < 0 || left >= map.width || top < 0 || top >= map.height) continue;
        y.set(r, c, x(first_pixel + top * map.width + left, c % x.columns));
      }
    }
    first_pixel += map.area();
  }
  return y;
}

/// Computes one node into `y`.
struct Evaluator {
  std::span<const PieceData> pieces;
  std::vector<const Matrix*> inputs;
  Matrix& y;

  const Matrix& x() const { return *inputs[0]; }

  void operator()(const Patches& op) const {
    int64_t r = 0;
    for (size_t p = 0; p < op.pieces.size(); ++p) {
      const Size grid = op.pieces[p] / op.side;
      const auto* image = std::get_if<ImageView>(&pieces[p]);
      for (int64_t patch = 0; patch < grid.area(); ++patch, ++r) {
        for (int64_t c = 0; c < y.columns; ++c) {
          const int64_t left = patch % grid.width * op.side + c / op.channels % op.side;
          const int64_t top = patch / grid.width * op.side + c / op.channels / op.side;
          const int channel = static_cast<int>(c % op.channels);
          y.set(r, c,
                image != nullptr ? op.normalization(image->at(left, top)[channel], channel)
                                 : std::get<FloatView>(pieces[p]).at(left, top, channel));
        }
      }
    }
  }

  void operator()(const Tokens& op) const {
    embed_tokens(op, pieces, {0, y.rows}, y.values.data());
  }

  void operator()(const Constant& op) const { y = Matrix(op.weight); }

  void operator()(const Linear& op) const {
    const Matrix rows = op.window ? unfolded(x(), *op.window, y.rows) : x();
    const Matrix main = product(rows, op.main);
    y.fill([&](int64_t r, int64_t c) { return activated(op.activation, main(r, c)); });
    if (op.factor.weight != nullptr) {
      const Matrix factor = product(rows, op.factor);
      y.fill([&](int64_t r, int64_t c) { return y(r, c) * factor(r, c); });
    }
    if (inputs.size() == 2) {
      y.fill([&](int64_t r, int64_t c) { return y(r, c) + (*inputs[1])(r, c); });
    }
  }

  void operator()(const Depthwise& op) const {
    const Matrix covered = unfolded(x(), *op.window, y.rows);
    const Matrix weight(op.affine.weight);
    const std::vector<float> bias = values_or(op.affine.bias, y.columns, 0);
    y.fill([&](int64_t r, int64_t c) {
      double sum = bias[c];
      for (int64_t cell = 0; cell < weight.rows; ++cell) {
        sum += covered(r, cell * y.columns + c) * weight(cell, c);
      }
      return sum;
    });
  }

  void operator()(const Rope& op) const { y = rotated(x(), *op.rotations); }

  /// What relative positions add for query row `r`, which is token `i` of its segment, and key `j`.
  double position_term(Size grid, int64_t r, int64_t i, int64_t j, Range head) const {
    const Matrix& table = *inputs[4];
    const auto term = [&](int64_t row) {
      return dot(inputs[3]->row(r) + head.begin, table.row(row) + head.begin % table.columns,
                 head.size);
    };
    const double across = term(i % grid.width - j % grid.width + grid.width - 1);
    if (grid.height == 1) return across;
    return across + term(2 * grid.width - 1 + i / grid.width - j / grid.width + grid.height - 1);
  }

  void operator()(const Attention& op) const {
    const Matrix q = op.rotations ? rotated(*inputs[0], *op.rotations) : *inputs[0];
    const Matrix k = op.rotations ? rotated(*inputs[1], *op.rotations) : *inputs[1];
    const Matrix& v = *inputs[2];
    const int64_t width = q.columns / op.heads;
    for (const auto& [queries, keys, band] : *op.segments) {
      std::vector<double> scores(keys.size);
      for (int64_t r = queries.begin; r < queries.end(); ++r) {
        for (int64_t head = 0; head < q.columns; head += width) {
          const int64_t key_head = head / width / (q.columns / k.columns) * width;
          for (int64_t j = 0; j < keys.size; ++j) {
            scores[j] = dot(q.row(r) + head, k.row(keys.begin + j) + key_head, width);
            if (op.grid) scores[j] += position_term(*op.grid, r, r - keys.begin, j, {head, width});
            scores[j] *= op.scale;
            if (op.soft_cap > 0) scores[j] = op.soft_cap * std::tanh(scores[j] / op.soft_cap);
            const int64_t distance = keys.begin + j - r;
            if (distance < -band.before || distance > band.after) scores[j] = -HUGE_VAL;
          }
          apply_softmax(scores);
          for (int64_t c = 0; c < width; ++c) {
            double sum = 0;
            for (int64_t j = 0; j < keys.size; ++j)
              sum += scores[j] * v(keys.begin + j, key_head + c);
            y.set(r, head + c, sum);
          }
        }
      }
    }
  }

  void operator()(const Norm& op) const {
    const std::vector<float> gain = values_or(op.gain, y.columns, 1);
    const std::vector<float> bias = values_or(op.bias, y.columns, 0);
    const auto length = static_cast<double>(y.columns);
    for (int64_t r = 0; r < y.rows; ++r) {
      const std::span row(x().row(r), y.columns);
      const double mean =
          op.kind == NormKind::kRms ? 0 : std::accumulate(row.begin(), row.end(), 0.0) / length;
      double variance = 0;
      for (const double value : row) variance += (value - mean) * (value - mean) / length;
      for (int64_t c = 0; c < y.columns; ++c) {
        y.set(r, c, (row[c] - mean) / std::sqrt(variance + op.epsilon) * gain[c] + bias[c]);
      }
    }
  }

  void operator()(const CumulativeNorm& op) const {
    for (const Range sequence : op.sequences) {
      double sum = 0;
      double squares = 0;
      for (int64_t r = sequence.begin; r < sequence.end(); ++r) {
        const std::span row(x().row(r), y.columns);
        const auto count = static_cast<double>((r - sequence.begin + 1) * y.columns);
        sum = std::accumulate(row.begin(), row.end(), sum);
        const double mean = sum / count;
        for (const double value : row) squares += (value - mean) * (value - mean);
        for (int64_t c = 0; c < y.columns; ++c)
          y.set(r, c, (row[c] - mean) / std::sqrt(squares / count + op.epsilon));
      }
    }
  }

  void operator()(const Softmax& /*op*/) const {
    for (int64_t r = 0; r < y.rows; ++r) {
      std::vector<double> row(x().row(r), x().row(r + 1));
      apply_softmax(row);
      for (int64_t c = 0; c < y.columns; ++c) y.set(r, c, row[c]);
    }
  }

  void operator()(const Route& op) const {
    const std::vector<float> bias = op.bias->values();
    for (int64_t r = 0; r < y.rows; ++r) {
      const float* scores = x().row(r);
      std::vector<double> kept(y.columns);
      for (int64_t c = 0; c < y.columns; ++c) {
        int better = 0;
        for (int64_t other = 0; other < y.columns; ++other) {
          const float lead = (scores[other] + bias[other]) - (scores[c] + bias[c]);
          if (lead > 0 || (lead == 0 && other < c)) ++better;
        }
        kept[c] = better < op.chosen ? scores[c] : 0;
      }
      const double total = std::reduce(kept.begin(), kept.end()) + Route::kLeastTotal;
      for (int64_t c = 0; c < y.columns; ++c) y.set(r, c, kept[c] / total);
    }
  }

  void operator()(const Mixture& op) const {
    const auto apply = [&](const Affine& affine, const Matrix& in) {
      Matrix out(in.rows, affine.weight->rows);
      Evaluator{pieces, {&in}, out}(Linear{.main = affine});
      return out;
    };
    int64_t index = 0;
    for (const auto& [gate, up, down] : op.experts->members) {
      const Matrix gates = apply(gate, x());
      Matrix inner = apply(up, x());
      inner.fill([&](int64_t r, int64_t c) {
        return activated(op.experts->activation, gates(r, c)) * inner(r, c);
      });
      const Matrix term = apply(down, inner);
      y.fill([&](int64_t r, int64_t c) { return y(r, c) + (*inputs[1])(r, index) * term(r, c); });
      ++index;
    }
  }

  void operator()(const Clamp& op) const {
    const double low = op.low->values()[0];
    const double high = op.high->values()[0];
    y.fill([&](int64_t r, int64_t c) { return std::min(std::max(x()(r, c), low), high); });
  }

  void operator()(const Unary& op) const {
    y.fill([&](int64_t r, int64_t c) { return activated(op.activation, x()(r, c)); });
  }

  void operator()(const Binary& op) const {
    y.fill([&](int64_t r, int64_t c) {
      const double other = (*inputs[1])(r % inputs[1]->rows, c);
      return op.kind == Binary::Kind::kAdd ? x()(r, c) + other : x()(r, c) * other;
    });
  }

  void operator()(const Gather& op) const {
    std::vector<const float*> stacked;
    for (const Matrix* input : inputs) {
      for (int64_t r = 0; r < input->rows; ++r) stacked.push_back(input->row(r));
    }
    y.fill([&](int64_t r, int64_t c) { return stacked[op.rows[r]][c]; });
  }

  void operator()(const Blend& op) const {
    y.fill([&](int64_t r, int64_t c) {
      double sum = 0;
      for (int64_t t = op.starts[r]; t < op.starts[r + 1]; ++t) {
        sum += op.taps[t].weight * x()(op.taps[t].row, c);
      }
      return sum;
    });
  }

  void operator()(const Join& /*op*/) const {
    y.fill([&](int64_t r, int64_t c) {
      auto part = inputs.begin();
      for (; c >= (*part)->columns; ++part) c -= (*part)->columns;
      return (**part)(r, c);
    });
  }

  void operator()(const Slice& op) const {
    y.fill([&](int64_t r, int64_t c) { return x()(r, op.first_column + c); });
  }

  void operator()(const Reshape& /*op*/) const { y.values = x().values; }
};

class ReferenceProgram : public Program {
 public:
  explicit ReferenceProgram(Nodes nodes) : nodes_(std::move(nodes)) {}

  int64_t working_bytes() const override {
    int64_t values = 0;
    for (const Node& node : nodes_) values += node.rows * node.columns;
    return values * bytes_of(Type::kF32);
  }

  void load() override {}  // Each op reads its weights afresh.

  void run(std::span<const PieceData> pieces, const ResultSink& sink,
           const StepObserver& observer) override {
    std::vector<Matrix> results;
    for (const Node& node : nodes_) {
      Evaluator evaluator{pieces, {}, results.emplace_back(node.rows, node.columns)};
      for (const int input : node.inputs) evaluator.inputs.push_back(&results[input]);
      std::visit(evaluator, node.op);
      observer(node);
    }
    sink(results.back().values.data());
  }

 private:
  Nodes nodes_;
};

class ReferenceBackend : public Backend {
 public:
  std::unique_ptr<Program> compile(Nodes nodes) override {
    return std::make_unique<ReferenceProgram>(std::move(nodes));
  }
  Precision precision() const override { return Precision::kF32; }
  std::string kernels() const override { return "plain loops"; }
  int64_t weight_bytes() const override { return 0; }
};

}  // namespace

std::unique_ptr<Backend> make_backend() { return std::make_unique<ReferenceBackend>(); }

std::vector<Offer> offers() {
  const auto open = [](const DeviceOptions& options) {
    if (options.precision.value_or(Precision::kF32) != Precision::kF32)
      fail(Fault::kArgument, "the reference device computes in f32 alone; leave the precision out");
    return make_backend();
  };
  return {{"reference", "The plain and slow definition of each operation", open}};
}

}  // namespace percepta::backends::reference

// The steps whose output rows are computed one by one.
#include <array>
#include <vector>

#include "backends/cpu/step.h"
#include "backends/cpu/window_walk.h"
#include "base/error.h"
#include "graph/tables.h"

namespace percepta::backends::cpu {
namespace {

using graph::Range;

/// Computes runs of rows with `Rows::run(frame, rows, scratch)`.
template <class Rows>
class RowStep : public Step {
 public:
  explicit RowStep(Rows rows) : rows_(std::move(rows)) {}

  int64_t scratch_bytes() const override {
    if constexpr (requires { rows_.scratch_bytes(); }) return rows_.scratch_bytes();
    return 0;
  }
  void load([[maybe_unused]] WeightStore& store) override {
    if constexpr (requires { rows_.load(store); }) rows_.load(store);
  }
  void run(const Frame& frame) const override {
    frame.for_rows([&](Range rows, int worker) { rows_.run(frame, rows, frame.scratch(worker)); });
  }

 private:
  Rows rows_;
};

template <class Op>
struct RowsOf;

template <>
struct RowsOf<graph::Patches> {
  const graph::Patches& op;
  std::array<std::array<float, 256>, kRgb> normalised{};

  int64_t scratch_bytes() const {
    return Size::square(op.side).area() * op.channels * bytes_of(Type::kF32);
  }

  void load(WeightStore& /*store*/) {
    for (int channel = 0; channel < kRgb; ++channel) {
      for (int value = 0; value < 256; ++value) {
        normalised[channel][value] = op.normalization(value, channel);
      }
    }
  }

  void run(const Frame& frame, Range rows, std::byte* scratch) const {
    auto* const values = reinterpret_cast<float*>(scratch);
    size_t piece = 0;
    int64_t patch = rows.begin;
    for (int64_t r = rows.begin; r < rows.end(); ++r, ++patch) {
      while (patch >= (op.pieces[piece] / op.side).area())
        patch -= (op.pieces[piece++] / op.side).area();
      const int64_t across = op.pieces[piece].width / op.side;
      const int64_t left = patch % across * op.side;
      const int64_t top = patch / across * op.side;
      if (const auto* image = std::get_if<ImageView>(&frame.pieces[piece])) {
        cut(*image, left, top, values);
      } else {
        cut(std::get<FloatView>(frame.pieces[piece]), left, top, values);
      }
      row_kernels().copy(values, frame.output.row(r), frame.output.columns);
    }
  }

  void cut(const ImageView& image, int64_t left, int64_t top, float* out) const {
    for (int y = 0; y < op.side; ++y) {
      const uint8_t* pixel = image.at(left, top + y);
      for (int x = 0; x < op.side; ++x) {
        for (int channel = 0; channel < kRgb; ++channel) *out++ = normalised[channel][*pixel++];
      }
    }
  }

  void cut(const FloatView& floats, int64_t left, int64_t top, float* out) const {
    for (int y = 0; y < op.side; ++y) {
      for (int x = 0; x < op.side; ++x) {
        for (int channel = 0; channel < op.channels; ++channel)
          *out++ = floats.at(left + x, top + y, channel);
      }
    }
  }
};

template <>
struct RowsOf<graph::Tokens> {
  const graph::Tokens& op;

  int64_t scratch_bytes() const { return op.table->columns * bytes_of(Type::kF32); }

  void run(const Frame& frame, Range rows, std::byte* scratch) const {
    auto* const values = reinterpret_cast<float*>(scratch);
    for (int64_t r = rows.begin; r < rows.end(); ++r) {
      embed_tokens(op, frame.pieces, {r, 1}, values);
      row_kernels().copy(values, frame.output.row(r), frame.output.columns);
    }
  }
};

template <>
struct RowsOf<graph::Depthwise> {
  const graph::Depthwise& op;
  const float* weights = nullptr;
  const float* bias = nullptr;

  int64_t scratch_bytes() const { return op.window->kernel.area() * int64_t{sizeof(ChannelTap)}; }

  void load(WeightStore& store) {
    weights = store.floats(op.affine.weight);
    bias = store.floats(op.affine.bias);
  }

  void run(const Frame& frame, Range rows, std::byte* scratch) const {
    const Matrix& x = frame.inputs[0];
    auto* const taps = reinterpret_cast<ChannelTap*>(scratch);
    WindowWalk walk(*op.window, rows.begin);
    for (int64_t r = rows.begin; r < rows.end(); ++r) {
      size_t count = 0;
      walk.step([&](const Covered& covered) {
        for (int64_t i = 0; i < covered.count; ++i) {
          taps[count++] = {x.row(covered.first_row + i).floats(),
                           weights + (covered.first_cell + i) * x.columns};
        }
      });
      row_kernels().weigh_channels({taps, count}, bias, x.columns, frame.output.row(r));
    }
  }
};

template <>
struct RowsOf<graph::Rope> {
  const graph::Rope& op;

  void run(const Frame& frame, Range rows, std::byte* /*scratch*/) const {
    const auto& [pairs, cosines, sines] = *op.rotations;
    for (int64_t r = rows.begin; r < rows.end(); ++r) {
      for (int64_t head = 0; head < frame.output.columns; head += 2 * pairs) {
        row_kernels().rotate(frame.inputs[0].row(r) + head, &cosines[r * pairs], &sines[r * pairs],
                             pairs, frame.output.row(r) + head);
      }
    }
  }
};

template <>
struct RowsOf<graph::Norm> {
  const graph::Norm& op;
  NormSettings settings{};

  void load(WeightStore& store) {
    settings = {op.kind == graph::NormKind::kLayer, op.epsilon, store.floats(op.gain),
                store.floats(op.bias)};
  }

  void run(const Frame& frame, Range rows, std::byte* /*scratch*/) const {
    row_kernels().norm(frame.inputs[0].part(rows), settings, frame.output.part(rows));
  }
};

template <>
struct RowsOf<graph::Softmax> {
  const graph::Softmax& op;

  static void run(const Frame& frame, Range rows, std::byte* /*scratch*/) {
    row_kernels().softmax(frame.inputs[0].part(rows), frame.output.part(rows));
  }
};

template <>
struct RowsOf<graph::Route> {
  const graph::Route& op;
  const float* bias = nullptr;

  int64_t scratch_bytes() const { return op.bias->columns * bytes_of(Type::kF32); }
  void load(WeightStore& store) { bias = store.floats(op.bias); }

  void run(const Frame& frame, Range rows, std::byte* scratch) const {
    const int64_t count = frame.output.columns;
    const std::span shares(reinterpret_cast<float*>(scratch), count);
    for (int64_t r = rows.begin; r < rows.end(); ++r) {
      const float* scores = frame.inputs[0].row(r).floats();
      float total = graph::Route::kLeastTotal;
      for (int64_t c = 0; c < count; ++c) {
        const float key = scores[c] + bias[c];
        int better = 0;
        for (int64_t other = 0; other < count && better < op.chosen; ++other) {
          const float rival = scores[other] + bias[other];
          if (rival > key || (rival == key && other < c)) ++better;
        }
        shares[c] = better < op.chosen ? scores[c] : 0;
        total += shares[c];
      }
      for (float& share : shares) share /= total;
      row_kernels().copy(shares.data(), frame.output.row(r), count);
    }
  }
};

template <>
struct RowsOf<graph::Clamp> {
  const graph::Clamp& op;
  float low = 0;
  float high = 0;

  void load(WeightStore& store) {
    low = *store.floats(op.low);
    high = *store.floats(op.high);
  }

  void run(const Frame& frame, Range rows, std::byte* /*scratch*/) const {
    row_kernels().clamp(frame.inputs[0].part(rows), low, high, frame.output.part(rows));
  }
};

template <>
struct RowsOf<graph::Unary> {
  const graph::Unary& op;

  void run(const Frame& frame, Range rows, std::byte* /*scratch*/) const {
    row_kernels().finish({.values = frame.inputs[0].part(rows), .activation = op.activation},
                         frame.output.part(rows));
  }
};

template <>
struct RowsOf<graph::Binary> {
  const graph::Binary& op;

  void run(const Frame& frame, Range rows, std::byte* /*scratch*/) const {
    Matrix other = frame.inputs[1];
    if (other.rows == 1) other.stride = 0;
    Epilogue epilogue{.values = frame.inputs[0].part(rows)};
    (op.kind == graph::Binary::Kind::kAdd ? epilogue.residual : epilogue.factor) = other.part(rows);
    row_kernels().finish(epilogue, frame.output.part(rows));
  }
};

template <>
struct RowsOf<graph::Gather> {
  const graph::Gather& op;

  void run(const Frame& frame, Range rows, std::byte* /*scratch*/) const {
    for (int64_t r = rows.begin; r < rows.end(); ++r) {
      auto source = frame.inputs.begin();
      int64_t row = op.rows[r];
      for (; row >= source->rows; ++source) row -= source->rows;
      row_kernels().copy(source->row(row), frame.output.row(r), frame.output.columns);
    }
  }
};

template <>
struct RowsOf<graph::Blend> {
  const graph::Blend& op;

  void run(const Frame& frame, Range rows, std::byte* /*scratch*/) const {
    for (int64_t r = rows.begin; r < rows.end(); ++r) {
      const std::span taps(op.taps.begin() + op.starts[r], op.taps.begin() + op.starts[r + 1]);
      row_kernels().blend(frame.inputs[0], taps, frame.output.row(r));
    }
  }
};

template <>
struct RowsOf<graph::Join> {
  const graph::Join& op;

  static void run(const Frame& frame, Range rows, std::byte* /*scratch*/) {
    for (int64_t r = rows.begin; r < rows.end(); ++r) {
      Row to = frame.output.row(r);
      for (const Matrix& part : frame.inputs) {
        row_kernels().copy(part.row(r), to, part.columns);
        to = to + part.columns;
      }
    }
  }
};

/// A row depends on those before it, so a task is a whole sequence.
class CumulativeNormStep : public Step {
 public:
  explicit CumulativeNormStep(const graph::CumulativeNorm& op) : op_(op) {}

  void run(const Frame& frame) const override {
    parallel_for(frame.threads, std::ssize(op_.sequences), [&](int64_t index, int /*worker*/) {
      const Range rows = op_.sequences[index];
      row_kernels().cumulative_norm(frame.inputs[0].part(rows), op_.epsilon,
                                    frame.output.part(rows));
    });
  }

 private:
  const graph::CumulativeNorm& op_;
};

}  // namespace

std::unique_ptr<Step> make_row_step(const graph::Node& node) {
  return std::visit(
      []<class Op>(const Op& op) -> std::unique_ptr<Step> {
        if constexpr (requires { sizeof(RowsOf<Op>); }) {
          return std::make_unique<RowStep<RowsOf<Op>>>(RowsOf<Op>{op});
        } else if constexpr (std::is_same_v<Op, graph::CumulativeNorm>) {
          return std::make_unique<CumulativeNormStep>(op);
        } else {
          fail(Fault::kInternal, "the cpu back end has no row step for {}", Op::kName);
        }
      },
      node.op);
}

}  // namespace percepta::backends::cpu

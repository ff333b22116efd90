#include "backends/cuda/program.h"

#include <cstring>

#include "backends/cuda/steps.h"
#include "graph/fusion.h"
#include "graph/tables.h"

namespace percepta::backends::cuda {
namespace {

/// Returns how many bytes it wrote.
int64_t stage(const PieceData& piece, Size size, int channels, std::byte* out) {
  const auto* image = std::get_if<ImageView>(&piece);
  new (out) PieceHeader{image == nullptr};
  out += sizeof(PieceHeader);
  const int64_t line = int64_t{size.width} * channels;
  for (int y = 0; y < size.height; ++y) {
    if (image != nullptr) {
      std::memcpy(out + y * line, image->at(0, y), line);
      continue;
    }
    const auto& view = std::get<FloatView>(piece);
    float* value = reinterpret_cast<float*>(out) + y * line;
    for (int x = 0; x < size.width; ++x) {
      for (int c = 0; c < channels; ++c) *value++ = view.at(x, y, c);
    }
  }
  return int64_t{sizeof(PieceHeader)} + size.height * line * (image != nullptr ? 1 : 4);
}

/// The embedded tokens of all the pieces travel as one.
int64_t stage(const graph::Node& input, std::span<const PieceData> pieces, size_t index,
              std::byte* out) {
  if (const auto* op = std::get_if<graph::Patches>(&input.op))
    return stage(pieces[index], op->pieces[index], op->channels, out);
  embed_tokens(std::get<graph::Tokens>(input.op), pieces, {0, input.rows},
               reinterpret_cast<float*>(out));
  return 4 * input.rows * input.columns;
}

/// A lane's memory holds cuBLASLt's workspace, the pieces, the scratch memory and the arena.
class CudaProgram : public Program {
 public:
  CudaProgram(graph::Nodes nodes, Shared& shared)
      : shared_(shared),
        schedule_(
            graph::schedule(graph::fuse(std::move(nodes)), info_of(shared.precision).operands)),
        supplies_{shared.weights, shared.cublas},
        constants_(schedule_.nodes.size()) {
    for (size_t id = 0; id < schedule_.nodes.size(); ++id) {
      const graph::Node& node = schedule_.nodes[id];
      scratch_bytes_ = std::max(scratch_bytes_, scratch_bytes_of(node, frame_of(id, nullptr)));
      if (!node.is<graph::Patches>() && !node.is<graph::Tokens>()) continue;
      if (input_ != nullptr) fail(Fault::kInternal, "a graph must have one input");
      input_ = &node;
      const auto* patches = std::get_if<graph::Patches>(&node.op);
      piece_offsets_ = patches != nullptr
                           ? offsets_of_pieces(*patches)
                           : std::vector<int64_t>{0, round_up(4 * node.rows * node.columns, 256)};
    }
  }

  int64_t working_bytes() const override {
    return piece_offsets_.back() + scratch_bytes_ + schedule_.arena_bytes;
  }

  void load() override {
    const std::scoped_lock lock(shared_.loading);
    if (!steps_.empty()) return;
    const Current current(shared_.gpu);
    shared_.weights.sweep();
    std::vector<Step> steps;
    for (size_t id = 0; id < schedule_.nodes.size(); ++id) {
      const graph::Node& node = schedule_.nodes[id];
      steps.push_back(make_step(node, frame_of(id, nullptr), supplies_));
      if (const auto* op = std::get_if<graph::Constant>(&node.op))
        constants_[id] = static_cast<std::byte*>(shared_.weights.plain(op->weight).data);
    }
    steps_ = std::move(steps);
  }

  void run(std::span<const PieceData> pieces, const ResultSink& sink,
           const StepObserver& observer) override {
    const Current current(shared_.gpu);
    const std::shared_ptr<Lane> lane = lane_with(pieces);
    enqueue(*lane, [&](const graph::Node& node) {
      check(cudaStreamSynchronize(lane->stream.get()));
      observer(node);
    });
    sink(result_in(*lane));
  }

  Completion launch(std::span<const PieceData> pieces, const ResultSink& sink,
                    const StepObserver& observer) override {
    const Current current(shared_.gpu);
    const std::shared_ptr<Lane> lane = lane_with(pieces);
    check(cudaGraphLaunch(recording_for(*lane), lane->stream.get()));
    return [=, this] {
      check(cudaStreamSynchronize(lane->stream.get()));
      for (size_t id = 0; id < steps_.size(); ++id) {
        if (steps_[id]) observer(schedule_.nodes[id]);
      }
      sink(result_in(*lane));
    };
  }

 private:
  /// A CUDA graph, which holds addresses in one lane's memory.
  struct Recording {
    const std::byte* memory = nullptr;
    Owned<cudaGraphExec_t, cudaGraphExecDestroy> graph;
  };

  /// Without a lane, of the shapes alone.
  Frame frame_of(size_t id, const Lane* lane) const {
    Frame frame;
    if (lane != nullptr) {
      frame.workspace = lane->memory.data();
      frame.pieces = frame.workspace + Product::kWorkspaceBytes;
      frame.scratch = frame.pieces + piece_offsets_.back();
      frame.stream = lane->stream.get();
    }
    const auto matrix_of = [&](size_t of) {
      const graph::Slot& slot = schedule_.slots[of];
      const graph::Node& node = schedule_.nodes[of];
      Matrix matrix{nullptr, slot.type == graph::Type::kBf16, node.rows,
                    static_cast<int>(node.columns), slot.stride};
      if (lane != nullptr) {
        matrix.data =
            (slot.constant < 0 ? frame.scratch + scratch_bytes_ : constants_[slot.constant]) +
            slot.offset;
      }
      return matrix;
    };
    for (const int input : schedule_.nodes[id].inputs) frame.inputs.push_back(matrix_of(input));
    frame.output = matrix_of(id);
    return frame;
  }

  const float* result_in(const Lane& lane) const {
    return static_cast<const float*>(frame_of(steps_.size() - 1, &lane).output.data);
  }

  /// Each piece travels while the next is staged.
  std::shared_ptr<Lane> lane_with(std::span<const PieceData> pieces) {
    load();
    std::shared_ptr<Lane> lane = shared_.lanes.lease();
    lane->memory.reserve(Product::kWorkspaceBytes + working_bytes());
    lane->staging.reserve(piece_offsets_.back());
    for (size_t p = 0; p + 1 < piece_offsets_.size(); ++p) {
      std::byte* const staged = lane->staging.data() + piece_offsets_[p];
      const int64_t bytes = stage(*input_, pieces, p, staged);
      check(cudaMemcpyAsync(frame_of(0, lane.get()).pieces + piece_offsets_[p], staged, bytes,
                            cudaMemcpyHostToDevice, lane->stream.get()));
    }
    return lane;
  }

  void enqueue(const Lane& lane, const StepObserver& after) const {
    for (size_t id = 0; id < steps_.size(); ++id) {
      if (!steps_[id]) continue;
      steps_[id](frame_of(id, &lane));
      check(cudaGetLastError());
      after(schedule_.nodes[id]);
    }
  }

  cudaGraphExec_t recording_for(const Lane& lane) {
    const std::scoped_lock lock(recording_);
    Recording& recording = recordings_[&lane];
    if (recording.memory == lane.memory.data()) return recording.graph.get();
    cudaGraph_t captured = nullptr;
    check(cudaStreamBeginCapture(lane.stream.get(), cudaStreamCaptureModeThreadLocal));
    std::exception_ptr thrown;
    try {
      enqueue(lane, [](const graph::Node& /*node*/) {});
    } catch (...) {
      thrown = std::current_exception();
    }
    const cudaError_t status = cudaStreamEndCapture(lane.stream.get(), &captured);
    const Owned<cudaGraph_t, cudaGraphDestroy> owner(captured);
    if (thrown) std::rethrow_exception(thrown);
    check(status);
    cudaGraphExec_t graph = nullptr;
    check(cudaGraphInstantiate(&graph, captured, 0));
    recording.graph.reset(graph);
    recording.memory = lane.memory.data();
    return graph;
  }

  Shared& shared_;
  graph::Schedule schedule_;
  const graph::Node* input_ = nullptr;
  std::vector<int64_t> piece_offsets_{0};
  int64_t scratch_bytes_ = 0;
  Supplies supplies_;
  std::vector<std::byte*> constants_;
  std::vector<Step> steps_;
  std::mutex recording_;
  std::map<const Lane*, Recording> recordings_;
};

}  // namespace

std::unique_ptr<Program> make_program(graph::Nodes nodes, Shared& shared) {
  return std::make_unique<CudaProgram>(std::move(nodes), shared);
}

}  // namespace percepta::backends::cuda

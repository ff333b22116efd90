#include "backends/cuda/program.h"

#include "backends/cuda/steps.h"
#include "backends/cuda/upload.h"
#include "graph/fusion.h"

namespace percepta::backends::cuda {
namespace {

using Executable = Owned<cudaGraphExec_t, cudaGraphExecDestroy>;

/// A CUDA graph of what `enqueue` puts on the stream, or null if that fails. It does whenever
/// another thread waits for the whole GPU meanwhile, whatever the mode of the capture.
Executable capture(cudaStream_t stream, const std::function<void()>& enqueue) {
  cudaGraphExec_t executable = nullptr;
  if (cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal) == cudaSuccess) {
    bool is_whole = true;
    try {
      enqueue();
    } catch (...) {
      is_whole = false;  // If the capture was not the cause, the direct run will meet it again.
    }
    cudaGraph_t graph = nullptr;
    is_whole &= cudaStreamEndCapture(stream, &graph) == cudaSuccess;
    const Owned<cudaGraph_t, cudaGraphDestroy> owner(graph);
    if (is_whole && cudaGraphInstantiate(&executable, graph, 0) != cudaSuccess)
      executable = nullptr;
  }
  cudaGetLastError();
  return Executable(executable);
}

/// A lane's memory holds cuBLASLt's workspace, the pieces, the scratch memory and the arena.
class CudaProgram : public Program {
 public:
  CudaProgram(graph::Nodes nodes, Shared& shared)
      : shared_(shared),
        schedule_(graph::schedule(graph::fuse(std::move(nodes)), info_of(shared.precision).operands,
                                  padded_rows)),
        constants_(schedule_.nodes.size()) {
    for (size_t id = 0; id < schedule_.nodes.size(); ++id) {
      const graph::Node& node = schedule_.nodes[id];
      scratch_bytes_ =
          std::max(scratch_bytes_, scratch_bytes_of(node, frame_of(id, nullptr), shared));
      if (!node.is<graph::Patches>() && !node.is<graph::Tokens>()) continue;
      if (input_ != nullptr) fail(Fault::kInternal, "a graph must have one input");
      input_ = &node;
      upload_bytes_ = upload_bytes_of(node);
    }
  }

  CudaProgram(const CudaProgram&) = delete;
  CudaProgram& operator=(const CudaProgram&) = delete;
  ~CudaProgram() override {
    if (recordings_.empty()) return;
    const Current current(shared_.gpu);
    recordings_.clear();
  }

  int64_t working_bytes() const override {
    return upload_bytes_ + scratch_bytes_ + schedule_.arena_bytes;
  }

  void load() override {
    const std::scoped_lock lock(shared_.loading);
    if (!steps_.empty()) return;
    const Current current(shared_.gpu);
    shared_.weights.sweep();
    std::vector<Step> steps;
    Tables tables;
    for (size_t id = 0; id < schedule_.nodes.size(); ++id) {
      const graph::Node& node = schedule_.nodes[id];
      steps.push_back(make_step(node, frame_of(id, nullptr), {shared_, tables}));
      if (const auto* op = std::get_if<graph::Constant>(&node.op))
        constants_[id] = static_cast<std::byte*>(shared_.weights.plain(op->weight).data);
    }
    steps_ = std::move(steps);
    tables_ = std::move(tables).bytes();
    number_ = ++shared_.loaded_programs;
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
    if (cudaGraphExec_t graph = recording_for(*lane)) {
      check(cudaGraphLaunch(graph, lane->stream.get()));
    } else {
      enqueue(*lane, [](const graph::Node& /*node*/) {});
    }
    return [=, this] {
      const Current waiting(shared_.gpu);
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
    std::array<const std::byte*, 2> memory{};
    Executable graph;
  };

  /// A capture costs several runs' launches, which a picture of a rare size would never repay.
  static constexpr int kRunsBeforeCapture = 2;

  int64_t workspace_bytes() const { return shared_.products ? Product::kWorkspaceBytes : 0; }

  /// Without a lane, of the shapes alone.
  Frame frame_of(size_t id, const Lane* lane) const {
    Frame frame;
    if (lane != nullptr) {
      frame.workspace = lane->memory.data();
      frame.pieces = frame.workspace + workspace_bytes();
      frame.scratch = frame.pieces + upload_bytes_;
      frame.tables = lane->tables.data();
      frame.stream = lane->stream.get();
    }
    const auto matrix_of = [&](size_t of) {
      const graph::Slot& slot = schedule_.slots[of];
      const graph::Node& node = schedule_.nodes[of];
      Matrix matrix{nullptr, slot.type == graph::Type::kBf16, node.rows,
                    static_cast<int>(node.columns), slot.stride};
      frame.is_aligned &= slot.offset % 16 == 0 && slot.stride * matrix.value_bytes() % 16 == 0;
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

  std::shared_ptr<Lane> lane_with(std::span<const PieceData> pieces) {
    load();
    std::shared_ptr<Lane> lane = shared_.lanes.lease();
    lane->memory.reserve(workspace_bytes() + working_bytes());
    lane->staging.reserve(upload_bytes_);
    if (!tables_.empty() && lane->tables_of != number_) {
      lane->tables_of = 0;
      lane->tables.reserve(std::ssize(tables_));
      check(cudaMemcpyAsync(lane->tables.data(), tables_.data(), tables_.size(),
                            cudaMemcpyHostToDevice, lane->stream.get()));
      lane->tables_of = number_;
    }
    if (input_ != nullptr) {
      upload(*input_, pieces, lane->staging.data(), frame_of(0, lane.get()).pieces, shared_.threads,
             lane->stream.get());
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

  /// Null if this run is to launch its kernels one by one.
  cudaGraphExec_t recording_for(const Lane& lane) {
    const std::scoped_lock lock(recording_);
    if (!shared_.uses_graphs) return nullptr;
    if (direct_runs_ < kRunsBeforeCapture) return ++direct_runs_, nullptr;
    Recording& recording = recordings_[&lane];
    const std::array<const std::byte*, 2> memory{lane.memory.data(), lane.tables.data()};
    if (recording.graph == nullptr || recording.memory != memory) {
      recording = {memory, capture(lane.stream.get(),
                                   [&] { enqueue(lane, [](const graph::Node& /*node*/) {}); })};
    }
    if (recording.graph == nullptr) direct_runs_ = 0;
    return recording.graph.get();
  }

  Shared& shared_;
  graph::Schedule schedule_;
  const graph::Node* input_ = nullptr;
  int64_t upload_bytes_ = 0;
  int64_t scratch_bytes_ = 0;
  uint64_t number_ = 0;
  std::vector<std::byte> tables_;
  std::vector<std::byte*> constants_;
  std::vector<Step> steps_;
  std::mutex recording_;
  int direct_runs_ = 0;
  std::map<const Lane*, Recording> recordings_;
};

}  // namespace

std::unique_ptr<Program> make_program(graph::Nodes nodes, Shared& shared) {
  return std::make_unique<CudaProgram>(std::move(nodes), shared);
}

}  // namespace percepta::backends::cuda

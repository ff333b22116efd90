#include "backends/ggml/backend.h"

#include <fmt/ranges.h>

#include <mutex>
#include <set>
#include <unordered_map>

#include "backends/ggml/lowering.h"
#include "backends/ggml/quiet.h"
#include "backends/ggml/self_test.h"
#include "graph/mixtures.h"
#include "graph/tables.h"

namespace percepta::backends::ggml {
namespace {

ggml_backend_ptr start(ggml_backend_dev_t device, int threads) {
  ggml_backend_ptr backend(device != nullptr ? ggml_backend_dev_init(device, nullptr) : nullptr);
  if (!backend) fail(Fault::kArgument, "ggml cannot start that device; check its driver");
  if (void* const set = ggml_backend_reg_get_proc_address(ggml_backend_dev_backend_reg(device),
                                                          "ggml_backend_set_n_threads")) {
    reinterpret_cast<ggml_backend_set_n_threads_t>(set)(backend.get(), threads);
  }
  return backend;
}

bool is_cpu(ggml_backend_dev_t device) {
  return ggml_backend_dev_type(device) == GGML_BACKEND_DEVICE_TYPE_CPU;
}

/// bf16 where a device other than the CPU multiplies it.
Precision usual_precision(ggml_backend_dev_t device) {
  Context context;
  Tensor trial = ggml_mul_mat(context, ggml_new_tensor_2d(context, GGML_TYPE_BF16, 256, 256),
                              ggml_new_tensor_2d(context, GGML_TYPE_F32, 256, 256));
  return !is_cpu(device) && ggml_backend_dev_supports_op(device, trial) ? Precision::kBf16
                                                                        : Precision::kF32;
}

/// One graph with memory on the device.
class Session {
 public:
  /// The first of `backends` is the device, and the last the CPU.
  Session(std::shared_ptr<const graph::Nodes> nodes, std::vector<ggml_backend_t> backends,
          ggml_type products, WeightStore& weights)
      : nodes_(std::move(nodes)), device_(backends.front()) {
    weights.begin();
    tensors_ =
        lower({ggml_backend_get_device(device_), products, weights, context_, tables_}, *nodes_);
    weights.finish(device_);
    tables_.finish(device_);

    const size_t size = context_.capacity() + tables_.capacity() + weights.count();
    graph_memory_.reset(
        ggml_init({.mem_size = ggml_graph_overhead_custom(size, false), .no_alloc = true}));
    graph_ = ggml_new_graph_custom(graph_memory_.get(), size, false);
    ggml_set_output(tensors_.back());
    for (size_t id = 0; id < tensors_.size(); ++id) {
      ggml_build_forward_expand(graph_, tensors_[id]);
      if (!(*nodes_)[id].is_view()) node_of_[tensors_[id]] = id;
    }
    scheduler_.reset(ggml_backend_sched_new(backends.data(), nullptr,
                                            static_cast<int>(backends.size()), size, false, true));
    if (!ggml_backend_sched_alloc_graph(scheduler_.get(), graph_)) fail_for_memory(device_);
    ggml_backend_sched_set_eval_callback(scheduler_.get(), at_tensor, this);
  }

  bool is_of(const graph::Nodes& nodes) const { return nodes_.get() == &nodes; }

  std::set<std::string> ops_on_host() const {
    std::set<std::string> names;
    for (int index = 0; index < ggml_graph_n_nodes(graph_); ++index) {
      Tensor tensor = ggml_graph_node(graph_, index);
      if (tensor->view_src == nullptr &&
          ggml_backend_sched_get_tensor_backend(scheduler_.get(), tensor) != device_) {
        names.insert(ggml_op_desc(tensor));
      }
    }
    return names;
  }

  /// The device is waited for, and `observer` told, whenever `flops_between` are done.
  std::vector<float> run(std::span<const PieceData> pieces, const StepObserver& observer,
                         double flops_between) {
    watch_ = {&observer, flops_between};
    for (size_t id = 0; id < tensors_.size(); ++id) {
      const graph::Node& node = (*nodes_)[id];
      std::vector<float> input;
      if (const auto* op = std::get_if<graph::Patches>(&node.op)) input = cut_patches(*op, pieces);
      if (const auto* op = std::get_if<graph::Tokens>(&node.op)) {
        input.resize(node.rows * node.columns);
        embed_tokens(*op, pieces, {0, node.rows}, input.data());
      }
      if (!input.empty())
        ggml_backend_tensor_set(tensors_[id], input.data(), 0, ggml_nbytes(tensors_[id]));
    }
    const ggml_status status = ggml_backend_sched_graph_compute(scheduler_.get(), graph_);
    if (watch_.thrown) std::rethrow_exception(watch_.thrown);
    if (status == GGML_STATUS_ALLOC_FAILED) fail_for_memory(device_);
    if (status != GGML_STATUS_SUCCESS)
      fail(Fault::kInternal, "{}: {}", ggml_backend_name(device_), ggml_status_to_string(status));
    tell_through(tensors_.size() - 1);
    std::vector<float> rows(ggml_nelements(tensors_.back()));
    ggml_backend_tensor_get(tensors_.back(), rows.data(), 0, ggml_nbytes(tensors_.back()));
    return rows;
  }

 private:
  struct Watch {
    const StepObserver* observer = nullptr;
    double flops_between = 0;
    double flops_untold = 0;
    size_t told = 0;
    std::exception_ptr thrown;
  };

  /// ggml first asks whether to stop after a tensor, and once it has, whether to go on.
  static bool at_tensor(Tensor tensor, bool asks, void* session) {
    auto& self = *static_cast<Session*>(session);
    Watch& watch = self.watch_;
    const auto found = self.node_of_.find(tensor);
    if (asks) {
      if (found == self.node_of_.end()) return false;
      watch.flops_untold += flops_of((*self.nodes_)[found->second]);
      return watch.flops_untold >= watch.flops_between;
    }
    try {
      watch.flops_untold = 0;
      if (!watch.thrown) self.tell_through(found->second);
    } catch (...) {
      watch.thrown = std::current_exception();
    }
    return !watch.thrown;
  }

  void tell_through(size_t id) {
    for (; watch_.told <= id; ++watch_.told) {
      const graph::Node& node = (*nodes_)[watch_.told];
      if (!node.is_view() && !node.is<graph::Constant>()) (*watch_.observer)(node);
    }
  }

  std::shared_ptr<const graph::Nodes> nodes_;
  ggml_backend_t device_;
  Context context_;
  Uploads tables_;
  std::vector<Tensor> tensors_;
  std::unordered_map<Tensor, size_t> node_of_;
  ggml_context_ptr graph_memory_;
  ggml_cgraph* graph_ = nullptr;
  ggml_backend_sched_ptr scheduler_;
  Watch watch_;
};

/// Runs one program at a time. Only the latest keeps its session, and so its working memory.
class GgmlBackend : public Backend {
 public:
  GgmlBackend(ggml_backend_dev_t device, std::string name, const DeviceOptions& options)
      : name_(std::move(name)),
        log_(options.log),
        precision_(options.precision.value_or(usual_precision(device))),
        device_(start(device, options.threads)),
        weights_(options.threads) {
    if (is_cpu(device)) return;
    require_right_products(device_.get(), name_);
    host_ = start(ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU), options.threads);
  }

  std::unique_ptr<Program> compile(graph::Nodes nodes) override;
  Precision precision() const override { return precision_; }
  std::string kernels() const override {
    return fmt::format("ggml {}, {}", ggml_version(),
                       ggml_backend_dev_description(ggml_backend_get_device(device_.get())));
  }
  int64_t weight_bytes() const override { return weights_.bytes(); }

  template <class Use>
  auto with_session(const std::shared_ptr<const graph::Nodes>& nodes, const Use& use) {
    const Quiet quiet;
    const std::scoped_lock lock(mutex_);
    if (!session_ || !session_->is_of(*nodes)) {
      session_.reset();
      std::vector<ggml_backend_t> backends{device_.get()};
      if (host_) backends.push_back(host_.get());
      session_ = std::make_unique<Session>(
          nodes, backends, precision_ == Precision::kF32 ? GGML_TYPE_F32 : GGML_TYPE_BF16,
          weights_);
      report(session_->ops_on_host());
    }
    return use(*session_);
  }

 private:
  void report(std::set<std::string> on_host) {
    std::erase_if(on_host, [&](const std::string& op) { return !reported_.insert(op).second; });
    if (on_host.empty()) return;
    log_(LogLevel::kWarning,
         fmt::format("{} cannot do ggml's {} at these sizes, so that runs on the host, slowly",
                     name_, fmt::join(on_host, ", ")));
  }

  std::string name_;
  Log log_;
  Precision precision_;
  ggml_backend_ptr device_;
  ggml_backend_ptr host_;
  std::mutex mutex_;
  WeightStore weights_;
  std::unique_ptr<Session> session_;
  std::set<std::string> reported_;
};

class GgmlProgram : public Program {
 public:
  GgmlProgram(graph::Nodes nodes, GgmlBackend& backend)
      : backend_(backend),
        // An estimate, since ggml plans memory only on the device: its ops make copies.
        working_bytes_(2 * graph::schedule(nodes, graph::Type::kF32).arena_bytes),
        nodes_(std::make_shared<const graph::Nodes>(std::move(nodes))) {}

  int64_t working_bytes() const override { return working_bytes_; }
  void load() override {
    backend_.with_session(nodes_, [](Session& /*session*/) {});
  }
  void run(std::span<const PieceData> pieces, const ResultSink& sink,
           const StepObserver& observer) override {
    sink(rows_of(pieces, observer, 0).data());
  }
  Completion launch(std::span<const PieceData> pieces, const ResultSink& sink,
                    const StepObserver& observer) override {
    constexpr double kFlopsBetweenReports = 5e10;
    sink(rows_of(pieces, observer, kFlopsBetweenReports).data());
    return nullptr;
  }

 private:
  std::vector<float> rows_of(std::span<const PieceData> pieces, const StepObserver& observer,
                             double flops_between) {
    return backend_.with_session(
        nodes_, [&](Session& session) { return session.run(pieces, observer, flops_between); });
  }

  GgmlBackend& backend_;
  int64_t working_bytes_;
  std::shared_ptr<const graph::Nodes> nodes_;
};

std::unique_ptr<Program> GgmlBackend::compile(graph::Nodes nodes) {
  return std::make_unique<GgmlProgram>(graph::without_mixtures(std::move(nodes)), *this);
}

}  // namespace

std::unique_ptr<Backend> make_backend(ggml_backend_dev_t device, const std::string& name,
                                      const DeviceOptions& options) {
  require_precision(name, options, kFloatPrecisions);
  const Quiet quiet;
  return std::make_unique<GgmlBackend>(device, name, options);
}

}  // namespace percepta::backends::ggml

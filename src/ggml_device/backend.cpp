#include "ggml_device/backend.h"

#include "base/isa.h"
#include "base/text.h"
#include "ggml_device/attention.h"
#include "ggml_device/product.h"
#include "ggml_device/row_ops.h"

namespace percepta::ggml_device {
namespace {

graph::Precision precision_asked() {
  const std::string wanted = environment_text("PERCEPTA_PRECISION", "auto");
  const graph::Precision usual = cpu::fastest_accurate_precision();
  std::string names = "auto";
  if (wanted == names) return usual;
  for (const graph::PrecisionInfo& info : graph::kPrecisions) {
    if (info.name == wanted) return info.precision;
    names += fmt::format(", {}", info.name);
  }
  fail(Fault::kArgument, "PERCEPTA_PRECISION is '{}', but must be one of {}", wanted, names);
}

/// A weight's pages are discarded only if its graph does nothing but multiply by it. No projector
/// reads it otherwise in a later graph, but one that did would get zeros.
void require_readable_sources(const Tensor& node, const Weights& weights) {
  for (const Tensor* const& source : node.sources) {
    if (source == nullptr || !Weights::is_discarded(*source)) continue;
    if (&source == node.sources.data() && is_product(node) && weights.has_copy_of(*source))
      continue;
    fail(Fault::kModel,
         "the op {} needs {} as it was stored, but the device holds only its packed form; run "
         "this model without the device",
         op_of(node), name_of(root_of(*source)));
  }
}

void run_split(const Graph& graph, Engine& engine) {
  Split split(graph);
  Attentions attentions(split, engine);
  while (Tensor* const node = split.advance()) {
    require_readable_sources(*node, engine.weights());
    if (is_product(*node)) {
      engine.team().flush();
      run_product(*node, split, engine);
    } else if (!attentions.run(*node) && !run_row_op(*node, split, engine)) {
      engine.team().defer(*node);
    }
  }
}

struct State {
  Backend table;
  graph::Precision precision;
  std::optional<int> threads;
  std::optional<Engine> engine;
};

State& state_of(Backend* backend) { return *static_cast<State*>(backend->context); }

Engine& ready_engine(State& state) {
  const int asked = state.threads.value_or(noted_thread_count().value_or(0));
  const int threads = asked > 0 ? asked : default_thread_count();
  if (state.engine) {
    state.engine->set_threads(threads);
    return *state.engine;
  }
  Engine& engine = state.engine.emplace(state.precision, threads);
  log(environment_text("PERCEPTA_ANNOUNCE", "0") != "0" ? Severity::kWarning : Severity::kInfo,
      fmt::format("the device encodes in {} ({}, {}), on {}", name_of(state.precision),
                  name_of(active_isa()), engine.context().gemm.name(), counted(threads, "thread")));
  return engine;
}

Status compute(Backend* backend, Graph* graph) try {
  Engine& engine = ready_engine(state_of(backend));
  engine.team().lead([&] { run_split(*graph, engine); });
  return Status::kSuccess;
} catch (const std::bad_alloc&) {
  log(Severity::kError, "there is not enough memory; free some, or lower --image-max-tokens");
  return Status::kOutOfMemory;
} catch (const std::exception& error) {
  log(Severity::kError, error.what());
  return Status::kFailed;
}

}  // namespace

Backend* start_backend(Device* device, const char* /*options*/) try {
  static constexpr std::array<uint8_t, 16> kGuid{'p', 'e', 'r', 'c', 'e', 'p', 't', 'a'};
  auto* const state = new State{.precision = precision_asked()};
  state->table = {.guid = &kGuid,
                  .name = [](Backend* /*backend*/) { return kDeviceName; },
                  .free = [](Backend* backend) { delete &state_of(backend); },
                  .compute = compute,
                  .device = device,
                  .context = state};
  return &state->table;
} catch (const std::exception& error) {
  log(Severity::kError, error.what());
  return nullptr;
}

void set_threads(Backend* backend, int threads) { state_of(backend).threads = threads; }

}  // namespace percepta::ggml_device

#include "ggml_device/engine.h"

namespace percepta::ggml_device {
namespace {

std::byte* at_least(Buffer& memory, int64_t bytes) {
  if (memory.size() < bytes) {
    memory = {};
    memory = Buffer(bytes);
  }
  return memory.data();
}

}  // namespace

cpu::Matrix Staging::matrix(cpu::Type type, int64_t rows, int64_t columns,
                            const cpu::Context& context) {
  const graph::Node shape{.rows = rows, .columns = columns};
  const bool spreads = context.gemm.uses_amx() && type != cpu::Type::kF32;
  const int64_t stride = spreads ? graph::spread_rows(shape, type) : columns;
  return {{at_least(memory_, rows * stride * bytes_of(type)), type}, rows, columns, stride};
}

cpu::Matrix Staging::copy(const Strided& from, int column_axes, cpu::Type type,
                          const cpu::Context& context) {
  const cpu::Matrix to = matrix(type, from.rows(column_axes), from.columns(column_axes), context);
  copy_to_matrix(from, column_axes, to, context.threads);
  return to;
}

Engine::Engine(graph::Precision precision, int threads)
    : context_(cpu::context_for(precision, threads)),
      team_(std::make_unique<Team>(threads)),
      weights_(threads) {}

void Engine::set_threads(int threads) {
  if (threads != team_->threads()) team_ = std::make_unique<Team>(threads);
  context_.threads = threads;
}

void Engine::run(cpu::Step& step, std::span<const cpu::Matrix> inputs, const cpu::Matrix& output) {
  constexpr int64_t kPage = 4096;
  weights_.load(step);
  const int64_t each = round_up(step.scratch_bytes(), kPage);
  const int64_t of_threads = context_.threads * each;
  std::byte* const scratch = at_least(scratch_, of_threads + step.shared_scratch_bytes());
  step.run({inputs, output, {}, context_.threads, scratch, each, scratch + of_threads});
}

}  // namespace percepta::ggml_device

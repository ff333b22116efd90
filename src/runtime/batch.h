#pragma once

#include <functional>
#include <span>
#include <string>

#include "runtime/compiler.h"
#include "runtime/plan.h"

namespace percepta::runtime {

/// One input to encode.
struct Job {
  const Plan* plan = nullptr;
  std::string name;
  /// Decodes and preprocesses. It is put off until the pieces are needed, so that a large batch
  /// holds few inputs at a time.
  std::function<media::Prepared(int threads)> prepare;
  float* rows = nullptr;
};

struct Observer {
  /// Is told of each step once it has run, with its arithmetic. It may throw to end the work.
  std::function<void(std::string_view step, double flops)> tell = [](std::string_view, double) {};
  /// It must be told just as each ends, though that slows a GPU down.
  bool times_steps = false;
};

struct Cost {
  double flops = 0;
  int64_t working_bytes = 0;
};

/// Runs inputs through one tower, their pieces packed into passes that keep within a budget.
class BatchRunner {
 public:
  BatchRunner(const families::Family& family, backends::Backend& backend, int threads,
              int64_t memory_budget)
      : family_(family),
        backend_(backend),
        compiler_(family, backend),
        threads_(threads),
        memory_budget_(memory_budget) {}

  /// Of the tower alone, for this input by itself.
  Cost cost_of(const Plan& plan) const;
  void load(const Plan& plan) const;
  void run(std::span<const Job> jobs, const Observer& observer) const;

 private:
  /// Divides pieces into runs, in order. One that is over the budget by itself runs alone.
  std::vector<nn::Pieces> pack(nn::Pieces pieces) const;
  void deliver(const Job& job, const float* from, graph::Range rows) const;
  void write_separators(const Job& job) const;

  const families::Family& family_;
  const backends::Backend& backend_;
  Compiler compiler_;
  int threads_;
  int64_t memory_budget_;
};

}  // namespace percepta::runtime

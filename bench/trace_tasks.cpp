// trace_tasks MODEL INPUT THREADS
//
// Encodes on one thread, with the work divided as it would be for so many, and prints as JSON the
// seconds of each task and of each serial stretch before a loop. The linker sends every loop here.
#include <iostream>
#include <nlohmann/json.hpp>

#include "base/parallel.h"
#include "base/stopwatch.h"
#include "frontends/front_end.h"

namespace percepta {
namespace {

struct Loop {
  double serial = 0;
  std::vector<double> tasks;
};

/// Only the thread that leads the loops touches it.
struct Recording {
  std::vector<Loop> loops;
  Stopwatch since_last;
  bool is_in_loop = false;

  double lap() { return std::exchange(since_last, {}).milliseconds() / 1000; }

  nlohmann::json take() {
    loops.push_back({lap()});
    nlohmann::json json;
    for (const auto& [serial, tasks] : std::exchange(loops, {}))
      json.push_back({{"serial", serial}, {"tasks", tasks}});
    lap();
    return json;
  }
};

Recording& recording() {
  static Recording one;
  return one;
}

nlohmann::json trace(const std::string& model, const std::string& file, int threads) {
  const runtime::Encoder encoder(formats::Model::open(model), {.threads = threads});
  const auto input = frontends::plan_content({encoder, {}, {}, file}, Content::of_file(file));
  encoder.load(*encoder.tower(runtime::TowerKind::kVision), {});
  std::vector<float> rows(input->plan().floats());
  nlohmann::json result;
  const auto prepare = [&](int team, const std::atomic<bool>& is_cancelled) {
    recording().take();
    media::Prepared prepared = input->prepare(team, is_cancelled);
    result["prepare"] = recording().take();
    return prepared;
  };
  const std::vector<runtime::Ticket> tickets = encoder.scheduler().submit(
      {{.plan = &input->plan(), .name = file, .prepare = prepare, .rows = rows.data()}});
  tickets.front().wait();
  tickets.front().require_success();
  result["encode"] = recording().take();
  return result;
}

}  // namespace

void record_tasks(int threads, int64_t count, detail::TaskThunk thunk,
                  const void* task) asm("__wrap_" RUN_TASKS);

void record_tasks(int /*threads*/, int64_t count, detail::TaskThunk thunk, const void* task) {
  Recording& record = recording();
  const bool is_nested = std::exchange(record.is_in_loop, true);
  if (!is_nested) record.loops.push_back({record.lap()});
  for (int64_t index = 0; index < count; ++index) {
    thunk(task, index, 0);
    if (!is_nested) record.loops.back().tasks.push_back(record.lap());
  }
  record.is_in_loop = is_nested;
}

}  // namespace percepta

int main(int count, char** words) try {
  if (count != 4) throw std::invalid_argument("usage: trace_tasks MODEL INPUT THREADS");
  std::cout << percepta::trace(words[1], words[2], std::stoi(words[3])) << '\n';
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

// Submitting plans to the scheduler, and waiting for them.
#include <chrono>

#include "api/cancellable.h"
#include "api/guard.h"
#include "api/plan.h"

namespace percepta::api {
namespace {

using namespace std::chrono_literals;

std::string cache_key_of(const percepta_plan& plan) {
  Digest digest;
  digest.add_numbers({plan.info.modality, plan.info.rows, plan.info.width});
  // The same content can be cut into other pieces, as a clip's frames are by their number.
  for (const auto& [size, valid, frames] : plan.planned.input->plan().pieces)
    digest.add_numbers({size.width, size.height, valid, frames});
  const std::string options = plan.planned.view->options().to_text();
  digest.add(std::as_bytes(std::span(options)));
  plan.planned.input->add_content_to(digest);
  return std::move(digest).finish();
}

/// The task points into what `plan.planned` shares with its copies.
runtime::Task task_of(const percepta_plan& plan, float* rows, size_t capacity) {
  const PlannedInput& planned = plan.planned;
  const frontends::Input& input = planned.content();
  if (std::cmp_less(capacity, input.plan().floats())) {
    fail(Fault::kArgument, "{}: the buffer holds {} floats, but its rows have {}", planned.name,
         capacity, input.plan().floats());
  }
  const auto prepare = [&input, name = planned.name, prepared = planned.prepared.get()](
                           int threads, const std::atomic<bool>& is_cancelled) {
    if (prepared != nullptr)
      return media::Prepared{.pieces = prepared->pieces, .stream = prepared->stream};
    return with_input_name(name, [&] { return input.prepare(threads, is_cancelled); });
  };
  // The two bounds stand for about a hundredth and a third of a second.
  constexpr double kSlowFlops = 1e9;
  constexpr double kLongFlops = 3.3e10;
  const double preparing_flops = planned.prepared ? 0 : plan.info.preparing_flops;
  const bool caches = planned.view->encoder().scheduler().caches();
  return {.plan = &input.plan(),
          .name = planned.name,
          .prepare = prepare,
          .is_prepared = planned.prepared != nullptr,
          .prepares_in_background =
              preparing_flops > kLongFlops || (!planned.prepared && input.prepares_in_background()),
          .is_slow_to_prepare = preparing_flops > kSlowFlops,
          .has_raw_values = input.has_raw_values(),
          .bytes = plan.info.working_bytes - input.plan().cost.working_bytes,
          .rows = required(rows, "rows"),
          .fence = planned.view->encoder().device().backend->fence(rows, plan.stream),
          .warnings = planned.warnings.get(),
          .caches_pieces = caches,
          .cache_key = caches ? cache_key_of(plan) : ""};
}

std::vector<runtime::Task> tasks_of(const percepta_plan* const* plans, float* const* rows,
                                    const size_t* capacities, size_t count) {
  std::vector<runtime::Task> tasks;
  for (size_t i = 0; i < count; ++i) {
    const percepta_plan& plan = *required(required(plans, "plans")[i], "plan");
    if (&plan.planned.view->encoder() != &plans[0]->planned.view->encoder())
      fail(Fault::kArgument, "the plans of a batch must be of one encoder");
    tasks.push_back(
        task_of(plan, required(rows, "rows")[i], required(capacities, "capacities")[i]));
  }
  return tasks;
}

runtime::Scheduler& scheduler_of(const percepta_plan& plan) {
  return plan.planned.view->encoder().scheduler();
}

void tell_progress(const percepta_hooks& hooks, double done) {
  if (hooks.progress != nullptr && hooks.progress(done, hooks.user) != 0)
    fail(Fault::kCancelled, "encoding was cancelled");
}

void encode_all(runtime::Scheduler& scheduler, std::vector<runtime::Task> tasks,
                const percepta_hooks& hooks) {
  const bool has_hooks = hooks.progress != nullptr || hooks.trace != nullptr;
  runtime::Trace trace(hooks.trace != nullptr && hooks.coarse == 0);
  double total_flops = 0;
  for (runtime::Task& task : tasks) {
    total_flops += task.plan->cost.flops;
    if (has_hooks) task.trace = &trace;
  }
  double done_flops = 0;
  const auto tell_steps = [&] {
    for (const auto& [name, flops, milliseconds] : trace.take()) {
      if (hooks.trace != nullptr)
        hooks.trace(std::string(name).c_str(), flops, milliseconds, hooks.user);
      done_flops += flops;
      tell_progress(hooks, std::min(done_flops / total_flops, 1.0));
    }
  };
  tell_progress(hooks, 0);
  const std::vector<runtime::Ticket> tickets = scheduler.submit(std::move(tasks));
  try {
    for (const runtime::Ticket& ticket : tickets) {
      while (has_hooks && !ticket.wait(kBetweenHooks).is_finished) tell_steps();
      ticket.wait();
      tell_steps();
      ticket.require_success();
    }
  } catch (...) {
    // All are cancelled at once, since a pass stops early only when none of its tasks is wanted.
    for (const runtime::Ticket& ticket : tickets) ticket.cancel();
    throw;
  }
  tell_progress(hooks, 1);
}

}  // namespace

runtime::Ticket submit_for_job(const percepta_plan& plan, std::span<float> rows) {
  runtime::Task task = task_of(plan, rows.data(), rows.size());
  // A job knows equal files by itself, and recordings rarely share a window.
  task.caches_pieces |= plan.pieces.size() > 1 && plan.info.modality != PERCEPTA_SOUND;
  return std::move(scheduler_of(plan).submit({std::move(task)}).front());
}

}  // namespace percepta::api

using namespace percepta;       // NOLINT(google-build-using-namespace)
using namespace percepta::api;  // NOLINT(google-build-using-namespace)

percepta_status percepta_encode(const percepta_plan* plan, float* rows, size_t capacity,
                                const percepta_hooks* hooks) {
  return percepta_encode_batch(&plan, &rows, &capacity, 1, hooks);
}

percepta_status percepta_encode_batch(const percepta_plan* const* plans, float* const* rows,
                                      const size_t* capacities, size_t count,
                                      const percepta_hooks* hooks) {
  return guarded([&] {
    if (count == 0) return;
    std::vector<runtime::Task> tasks = tasks_of(plans, rows, capacities, count);
    encode_all(scheduler_of(*plans[0]), std::move(tasks), current_version_of(hooks));
  });
}

percepta_status percepta_submit(const percepta_plan* const* plans, float* const* rows,
                                const size_t* capacities, size_t count, percepta_ticket** tickets) {
  return guarded([&] {
    if (count == 0) return;
    std::fill_n(required(tickets, "tickets"), count, nullptr);
    std::vector<runtime::Task> tasks = tasks_of(plans, rows, capacities, count);
    std::vector<std::unique_ptr<percepta_ticket>> handles;
    handles.reserve(count);
    for (size_t i = 0; i < count; ++i)
      handles.push_back(std::make_unique<percepta_ticket>(percepta_ticket{plans[i]->planned}));
    std::vector<runtime::Ticket> submitted = scheduler_of(*plans[0]).submit(std::move(tasks));
    for (size_t i = 0; i < count; ++i) {
      handles[i]->ticket.emplace(std::move(submitted[i]));
      tickets[i] = handles[i].release();
    }
  });
}

percepta_status percepta_submit_on_demand(const percepta_plan* plan, float* rows, size_t capacity,
                                          percepta_ticket** ticket) {
  return guarded([&] {
    *required(ticket, "ticket") = nullptr;
    runtime::Task task = task_of(*required(plan, "plan"), rows, capacity);
    task.is_on_demand = true;
    task.bytes = 0;  // An idle task must not keep others from starting.
    auto handle = std::make_unique<percepta_ticket>(percepta_ticket{plan->planned});
    handle->ticket.emplace(std::move(scheduler_of(*plan).submit({std::move(task)}).front()));
    *ticket = handle.release();
  });
}

percepta_status percepta_wait_for_rows(const percepta_ticket* ticket, int64_t count) {
  return guarded([&] { required(ticket, "ticket")->ticket.value().wait_for_rows(count); });
}

percepta_status percepta_has_room(const percepta_encoder* encoder, int32_t* room) {
  return guarded([&] {
    *required(room, "room") =
        required(encoder, "encoder")->view->encoder().scheduler().has_room() ? 1 : 0;
  });
}

percepta_status percepta_wait(const percepta_ticket* ticket, const percepta_hooks* hooks) {
  return guarded([&] {
    const runtime::Ticket& waited = required(ticket, "ticket")->ticket.value();
    const percepta_hooks told = current_version_of(hooks);
    waited.demand_all();
    try {
      for (runtime::Progress progress; told.progress != nullptr && !progress.is_finished;) {
        progress = waited.wait(kBetweenHooks);
        tell_progress(told, progress.done);
      }
    } catch (...) {
      waited.cancel();
      waited.wait();
      throw;
    }
    waited.wait();
    waited.require_success();
  });
}

percepta_status percepta_poll(const percepta_ticket* ticket, percepta_ticket_info* info) {
  return guarded([&] {
    const runtime::Progress progress = required(ticket, "ticket")->ticket.value().wait(0ms);
    fill(*required(info, "info"), {.finished = progress.is_finished ? 1 : 0,
                                   .cached = progress.is_cached ? 1 : 0,
                                   .done = progress.done,
                                   .seconds = progress.seconds,
                                   .cached_pieces = progress.cached_pieces});
  });
}

void percepta_cancel(const percepta_ticket* ticket) {
  if (ticket != nullptr && ticket->ticket) ticket->ticket->cancel();
}

void percepta_ticket_free(percepta_ticket* ticket) { delete ticket; }

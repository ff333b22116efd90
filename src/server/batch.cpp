#include "server/batch.h"

#include <fmt/format.h>

namespace percepta::server {

Status status_of(const Error& error) {
  switch (error.status()) {
    case PERCEPTA_ERROR_ARGUMENT:
    case PERCEPTA_ERROR_INPUT:
      return kBadRequest;
    case PERCEPTA_ERROR_CANCELLED:
      return kClientLeft;
    case PERCEPTA_ERROR_MEMORY:
      return kUnavailable;
    default:
      return kInternalError;
  }
}

Batch::Batch(Resources& resources, const Request& request)
    : resources_(resources),
      request_(request),
      claim_(std::make_shared<Admission::Claim>(resources.admission)) {
  // The plans hold copies.
  claim_->add({.requests = 1, .bytes = 2 * static_cast<double>(request.body.size())});
}

void Batch::add_text(const std::string& name, const Encoder& encoder, std::string_view text) {
  add(name, [&] { return encoder.plan_text(text); });
}

void Batch::add_file(const std::string& name, const Encoder& encoder, std::string_view bytes) {
  const auto plan = [&](const Hooks& hooks) { return encoder.plan_bytes(bytes, hooks); };
  add(name, [&] { return resources_.planners.run(request_, plan); });
}

void Batch::add(const std::string& name, const std::function<Plan()>& make_plan) {
  request_.require_client();
  try {
    plans_.push_back(make_plan());
  } catch (const Error& error) {
    throw Refusal(status_of(error), fmt::format("{}: {}", name, error.cause()));
  }
  names_.push_back(name);
  const percepta_plan_info& info = plans_.back().info();
  // The scheduler bounds the working memory of all inputs together, but runs a larger one alone.
  claim_->require_possible({.bytes = static_cast<double>(info.working_bytes)});
  const int64_t floats = 2 * info.rows * info.width + info.samples;  // The reply has a copy.
  constexpr double kBytesToIndexAFrame = 64;
  constexpr double kBytesOfAPlan = 4096;
  claim_->add({.flops = info.flops,
               .preparing_flops = info.preparing_flops,
               .bytes = kBytesOfAPlan + static_cast<double>(floats) * sizeof(float) +
                        kBytesToIndexAFrame * static_cast<double>(info.clip_frames)});
}

std::vector<std::string> Batch::warnings() const {
  std::vector<std::string> all;
  for (size_t i = 0; i < plans_.size(); ++i) {
    for (const std::string& warning : plans_[i].warnings())
      all.push_back(fmt::format("{}: {}", names_[i], warning));
  }
  return all;
}

std::vector<Rows> Batch::encode() {
  std::vector<Rows> results(plans_.size());
  std::vector<Ticket> tickets;
  // The scheduler looks through all its tasks for each pass, so it is given only some at a time.
  constexpr size_t kTasksAtATime = 64;
  const auto submit_more = [&] {
    std::vector<Plan> plans;
    std::vector<float*> buffers;
    std::vector<size_t> capacities;
    for (size_t i = tickets.size(); i < plans_.size() && plans.size() < kTasksAtATime; ++i) {
      const Plan& plan = plans.emplace_back(plans_[i]);
      results[i] = {plan.info().rows, plan.info().width,
                    std::vector<float>(capacities.emplace_back(plan.size()))};
      buffers.push_back(results[i].values.data());
    }
    std::ranges::move(Plan::submit(plans, buffers, capacities), std::back_inserter(tickets));
  };
  const auto cancel_all = [&] {
    for (const Ticket& ticket : tickets) ticket.cancel();
  };
  // All are cancelled at once, since a pass stops early only when none of its inputs is wanted.
  const Hooks hooks{.progress = [&](double /*done*/) {
    const bool has_left = request_.has_client_left();
    if (has_left) cancel_all();
    return !has_left;
  }};
  for (size_t i = 0; i < plans_.size(); ++i) {
    try {
      if (tickets.size() < plans_.size() && tickets.size() - i <= kTasksAtATime / 2) {
        if (!hooks.progress(0)) request_.require_client();
        submit_more();
      }
      tickets[i].wait(hooks);
    } catch (const Error& error) {
      cancel_all();
      throw Refusal(status_of(error), fmt::format("{}: {}", names_[i], error.cause()));
    }
    resources_.metrics.add_input(plans_[i].info(), tickets[i].poll());
  }
  return results;
}

}  // namespace percepta::server

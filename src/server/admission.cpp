#include "server/admission.h"

#include <fmt/format.h>

#include "server/message.h"

namespace percepta::server {
namespace {

struct Measure {
  double Load::* amount;
  std::string_view unit;
  std::string_view option;
};

constexpr std::array kMeasures{
    Measure{&Load::requests, "requests", "--max-queue"},
    Measure{&Load::flops, "operations", "--max-flops"},
    Measure{&Load::preparing_flops, "operations of decoding", "--max-flops"},
    Measure{&Load::bytes, "bytes", "--max-memory-bytes"}};

Load plus(Load load, const Load& more, double times = 1) {
  for (const Measure& measure : kMeasures) load.*measure.amount += times * more.*measure.amount;
  return load;
}

}  // namespace

Admission::Claim::~Claim() {
  const std::scoped_lock lock(admission_.mutex_);
  admission_.load_ = plus(admission_.load_, own_, -1);
  if (admission_.load_.requests == 0) admission_.load_ = {};  // Without what rounding has left.
}

void Admission::Claim::require_possible(const Load& load) const {
  for (const auto& [amount, unit, option] : kMeasures) {
    if (load.*amount <= admission_.limits_.*amount) continue;
    throw Refusal(kTooLarge, fmt::format("this request needs at least {:.3g} {}, over the limit of "
                                         "{:.3g}; send less, or raise the server's {}",
                                         load.*amount, unit, admission_.limits_.*amount, option));
  }
}

void Admission::Claim::add(const Load& more) {
  require_possible(plus(plus(own_, more), whole_ != nullptr ? whole_->own_ : Load()));
  const std::scoped_lock lock(admission_.mutex_);
  admission_.require_room_for(more);
  admission_.load_ = plus(admission_.load_, more);
  own_ = plus(own_, more);
}

Load Admission::load() const {
  const std::scoped_lock lock(mutex_);
  return load_;
}

void Admission::require_room() const {
  const std::scoped_lock lock(mutex_);
  require_room_for({.requests = 1});
}

void Admission::require_room_for(const Load& more) const {
  for (const auto& [amount, unit, option] : kMeasures) {
    if (load_.*amount + more.*amount <= limits_.*amount) continue;
    throw Refusal(kTooManyRequests,
                  fmt::format("the server is busy with {:.3g} {}, and its {} is {:.3g}; try again",
                              load_.*amount, unit, option, limits_.*amount));
  }
}

}  // namespace percepta::server

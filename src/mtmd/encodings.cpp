#include "mtmd/encodings.h"

#include <fmt/format.h>

#include <algorithm>

#include "mtmd/report.h"
#include "mtmd/settings.h"

namespace percepta::mtmd {
namespace {

std::string summary_of(const percepta_plan_info& plan, const percepta_ticket_info& done) {
  if (done.cached != 0) return fmt::format("took {} rows from the cache", plan.rows);
  const std::string spared =
      fmt::format(", with {} of {} pieces from the cache", done.cached_pieces, plan.piece_count);
  return fmt::format("encoded {} rows in {:.0f} ms{}", plan.rows, 1000 * done.seconds,
                     done.cached_pieces > 0 ? spared : "");
}

}  // namespace

struct Encodings::Encoding {
  std::weak_ptr<const Input> input;
  std::shared_ptr<const Media> media;  ///< The plan points into it.
  Plan plan;
  std::vector<float> rows = std::vector<float>(plan.size());
  /// The ticket is destroyed first, since until then the rows may be written to.
  Ticket ticket = plan.submit_on_demand(rows.data(), rows.size());
};

std::shared_ptr<const Encodings::Encoding> Encodings::find_or_start(
    const std::shared_ptr<const Input>& input, const Planner& planner) {
  constexpr size_t kMostUnderWay = 16;
  const std::scoped_lock lock(mutex_);
  under_way_.remove_if([](const auto& encoding) { return encoding->input.expired(); });
  const auto found = std::ranges::find(under_way_, input,
                                       [](const auto& encoding) { return encoding->input.lock(); });
  if (found != under_way_.end()) {
    under_way_.splice(under_way_.begin(), under_way_, found);
    return under_way_.front();
  }
  const Plan plan = planner.plan(*input->media);
  require(plan.info().rows == input->rows,
          "this chunk was tokenized for another model or other limits; tokenize it again");
  under_way_.emplace_front(new Encoding{input, input->media, plan});
  if (under_way_.size() > kMostUnderWay) under_way_.pop_back();
  return under_way_.front();
}

void Encodings::forget(const std::shared_ptr<const Encoding>& encoding) {
  const std::scoped_lock lock(mutex_);
  under_way_.remove(encoding);
}

std::vector<float> Encodings::rows_of(const std::shared_ptr<const Input>& input,
                                      const Planner& planner, int64_t first, int64_t count,
                                      int64_t width) {
  const std::shared_ptr<const Encoding> encoding = find_or_start(input, planner);
  const percepta_plan_info& info = encoding->plan.info();
  const bool is_last = first + count == info.rows;
  try {
    is_last ? encoding->ticket.wait() : encoding->ticket.wait_for_rows(first + count);
  } catch (const Error&) {
    forget(encoding);  // The input can then be tried again.
    throw;
  }
  width = std::max(width, info.width);
  std::vector<float> rows(count * width);
  for (int64_t row = 0; row < count; ++row)
    std::copy_n(&encoding->rows[(first + row) * info.width], info.width, &rows[row * width]);
  if (is_last) {
    report(settings::level_of_news(), summary_of(info, encoding->ticket.poll()));
    forget(encoding);
  }
  return rows;
}

}  // namespace percepta::mtmd

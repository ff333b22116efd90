#include "store/filter.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/date.h"
#include "store/dates.h"

namespace percepta::store {
namespace {

using PathTest = std::function<bool(const Source&)>;

/// "2019" is that folder of the working one if it has any input, and otherwise any folder so named.
PathTest test_of_folder(const std::string& under, std::span<const Source> inputs) {
  if (under.empty()) return [](const Source& /*source*/) { return true; };
  const PathTest lies_below = [folder = absolute_path(under)](const Source& source) {
    return lies_in(source.input, folder);
  };
  const PathTest has_names =
      [names = '/' + (fs::path(under) / "").lexically_normal().generic_string()](
          const Source& source) { return source.input.find(names) != std::string::npos; };
  for (const PathTest& test : {lies_below, has_names}) {
    if (std::ranges::any_of(inputs, test)) return test;
  }
  throw Failure(Fault::kArgument, under,
                "the index has no file in that folder; spell the folder as the results' paths do");
}

}  // namespace

void Filter::check() const {
  if (!kind.empty() && std::ranges::count(kKindsOfSource, kind) == 0)
    fail(Fault::kArgument, "kind is '{:.40}', but must be {}", kind,
         fmt::join(kKindsOfSource, " or "));
  for (const auto& [name, period] : {std::pair("since", since), {"until", until}}) {
    if (!period.empty() && !is_period(period)) {
      fail(Fault::kArgument,
           "{} is '{:.40}', but must be a year, a month or a day, as in 2019-06-30", name, period);
    }
  }
  if (!until.empty() && since.substr(0, until.size()) > until)
    fail(Fault::kArgument, "since, {}, is later than until, {}", since, until);
}

void Filter::apply(const Stored& stored, std::span<float> scores, float excluded) const {
  if (under.empty() && kind.empty() && since.empty() && until.empty()) return;
  const PathTest is_in_folder = test_of_folder(under, stored.inputs());
  for (const Source& input : stored.inputs()) {
    if (!is_in_folder(input) || (!kind.empty() && kind != input.kind_name()) ||
        (!input.date.empty() && !admits_date(input)))
      std::ranges::fill(scores.subspan(input.first_row, input.rows), excluded);
  }
}

bool Filter::admits_date(const Source& input) const {
  if (since.empty() && until.empty()) return true;
  const std::string date = input.date.empty() ? date_of_file(input.input) : input.date;
  return !date.empty() && date >= since && date.substr(0, until.size()) <= until;
}

}  // namespace percepta::store

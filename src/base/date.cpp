#include "base/date.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>

#include "os/os.h"

namespace percepta {
namespace {

constexpr std::string_view kFirstDay = "0001-01-01";

}  // namespace

std::string date_in(std::string_view text) {
  std::string date(text.substr(0, kFirstDay.size()));
  std::ranges::replace(date, ':', '-');
  const auto is_alike = [](char given, char model) {
    return model == '-' ? given == '-' : given >= '0' && given <= '9';
  };
  if (!std::ranges::equal(date, kFirstDay, is_alike)) return "";
  const auto field = [&](size_t at) { return std::stoi(date.substr(at)); };
  return field(0) > 0 && (std::chrono::year(field(0)) / field(5) / field(8)).ok() ? date : "";
}

std::string local_date(int64_t seconds_since_1970) {
  if (std::chrono::seconds(seconds_since_1970) <= std::chrono::days(1)) return "";
  const std::tm time = os::local_time(seconds_since_1970);
  return date_in(
      fmt::format("{:04}-{:02}-{:02}", 1900 + time.tm_year, 1 + time.tm_mon, time.tm_mday));
}

bool is_period(std::string_view text) {
  if (text.size() != 4 && text.size() != 7 && text.size() != kFirstDay.size()) return false;
  const std::string day = std::string(text).append(kFirstDay.substr(text.size()));
  return date_in(day) == day;
}

}  // namespace percepta

// Days as "2019-06-30", a form in which they sort as text.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace percepta {

/// The day with which the text starts, in EXIF's form or ISO 8601's. It is empty if there is none,
/// as with a camera whose clock was never set.
std::string date_in(std::string_view text);

/// The day in this machine's time zone. It is empty for 1970's first day and before, which stand
/// for an unknown time.
std::string local_date(int64_t seconds_since_1970);

/// Whether the text is a year, a month or a day: "2019", "2019-06" or "2019-06-30".
bool is_period(std::string_view text);

}  // namespace percepta

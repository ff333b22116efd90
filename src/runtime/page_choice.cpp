#include "runtime/page_choice.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "base/text.h"

namespace percepta::runtime {
namespace {

constexpr int kLastPage = INT32_MAX;

/// Returns 0 unless the text is a page's number, perhaps with spaces around it.
int page_in(std::string_view text) {
  text = trimmed(text, " ");
  int page = 0;
  const char* const end = std::to_address(text.end());
  return std::from_chars(std::to_address(text.begin()), end, page).ptr == end ? page : 0;
}

}  // namespace

std::optional<PageChoice> PageChoice::parse(std::string_view text) {
  std::vector<std::pair<int, int>> given;
  while (!text.empty()) {
    const std::string_view item = text.substr(0, text.find(','));
    text.remove_prefix(std::min(item.size() + 1, text.size()));
    const size_t dash = item.find('-');
    const int first = page_in(item.substr(0, dash));
    const int last = dash == std::string_view::npos ? first
                     : dash + 1 == item.size()      ? kLastPage
                                                    : page_in(item.substr(dash + 1));
    if (first < 1 || last < first) return std::nullopt;
    given.emplace_back(first, last);
  }
  std::ranges::sort(given);
  PageChoice choice;
  auto& ranges = choice.ranges_;
  for (const auto& [first, last] : given) {
    if (ranges.empty() || first - 1 > ranges.back().second) ranges.emplace_back(first, last);
    ranges.back().second = std::max(ranges.back().second, last);
  }
  if (ranges == std::vector{std::pair(1, kLastPage)}) ranges.clear();
  return choice;
}

std::string PageChoice::to_text() const {
  std::string text;
  for (const auto& [first, last] : ranges_) {
    text += fmt::format("{}{}", text.empty() ? "" : ",", first);
    if (last > first) text += last == kLastPage ? "-" : fmt::format("-{}", last);
  }
  return text;
}

std::vector<int> PageChoice::among(int count, size_t most) const {
  std::vector<int> pages;
  for (const auto& [first, last] : ranges_.empty() ? std::vector{std::pair(1, count)} : ranges_) {
    for (int page = first - 1; page < std::min(last, count) && pages.size() < most; ++page)
      pages.push_back(page);
  }
  return pages;
}

}  // namespace percepta::runtime

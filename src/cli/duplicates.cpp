// Lists the files of an index that are copies of one another.
#include <fmt/format.h>

#include "cli/console.h"

namespace percepta::cli {
namespace {

std::string size_text(int64_t bytes) {
  const auto size = static_cast<double>(bytes);
  return size < 1e6   ? fmt::format("{:.1f} kB", size / 1e3)
         : size < 1e9 ? fmt::format("{:.1f} MB", size / 1e6)
                      : fmt::format("{:.1f} GB", size / 1e9);
}

}  // namespace

int duplicates(const Arguments& arguments) {
  const Index index(arguments.index, print_log);
  const std::vector<Duplicates> groups =
      index.duplicates(arguments.similar, [](double done) { show_progress("comparing", done); });
  clear_progress();
  int64_t spare_bytes = 0;
  for (const Duplicates& group : groups) {
    if (arguments.json) {
      print_json(duplicates_json(group));
      continue;
    }
    fmt::print("{}\n", name_of(group.likeness));
    for (const Hit& file : group.files) {
      fmt::print("{:>10}  {}\n", size_text(file.bytes), printable(file.input));
      spare_bytes += &file == &group.files.front() ? 0 : file.bytes;
    }
    fmt::print("\n");
  }
  if (arguments.json) return 0;
  if (groups.empty()) {
    fmt::print("no duplicates\n");
  } else {
    fmt::print("{}; the files after each group's first take {}\n",
               counted(std::ssize(groups), "group"), size_text(spare_bytes));
  }
  return 0;
}

}  // namespace percepta::cli

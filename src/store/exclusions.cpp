#include "store/exclusions.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/text.h"
#include "os/os.h"

namespace percepta::store {
namespace {

/// These are the bins, snapshots and thumbnails of Synology, QNAP, Windows, macOS and Linux. Hidden
/// folders, such as .Trash, are never walked.
bool is_bin(std::string_view name) {
  constexpr std::array<std::string_view, 14> kBins{"#recycle",
                                                   "#snapshot",
                                                   "@eadir",
                                                   "@recycle",
                                                   "@recently-snapshot",
                                                   "@__thumb",
                                                   "@transcode",
                                                   "$recycle.bin",
                                                   "recycler",
                                                   "system volume information",
                                                   "__macosx",
                                                   "network trash folder",
                                                   "lost+found",
                                                   "@sharesnap"};
  return std::ranges::count(kBins, lower_case(std::string(name))) > 0;
}

bool fits(const std::string& pattern, std::string_view text) {
  // A name may hold brackets, which a pattern would read as a set of letters.
  return pattern == text || os::matches_glob(pattern, std::string(text));
}

std::string_view below(std::string_view path, std::string_view root) {
  return path.substr(root.size() + (root.ends_with('/') ? 0 : 1));
}

}  // namespace

void Exclusions::remember(const std::string& pattern, const std::set<std::string>& roots,
                          std::vector<std::string>& patterns) {
  const auto add = [&](const std::string& form) {
    if (std::ranges::count(patterns, form) == 0) patterns.push_back(form);
  };
  std::string own = fs::path(pattern).lexically_normal().generic_string();
  while (own.ends_with('/')) own.pop_back();
  if (own.empty() || own == ".")
    fail(Fault::kArgument, "'{}' is not a valid pattern to exclude; give a name or a relative path",
         pattern);
  const bool is_name = own.find('/') == std::string::npos && !pattern.starts_with("./");
  if (is_name) return add(own);
  const std::string whole = absolute_path(own);
  add(own.starts_with('/') || own.starts_with("../") ? whole : "./" + own);
  for (const std::string& root : roots) {
    if (whole == root) add(whole);
    if (whole != root && lies_in(whole, root)) add("./" + std::string(below(whole, root)));
  }
}

bool Exclusions::matches(std::string_view path, std::string_view root) const {
  const bool has_root = !root.empty();
  for (; path.size() > std::max<size_t>(root.size(), 1); path = parent_of(path)) {
    for (const std::string& pattern : patterns_) {
      if (pattern.starts_with("./")) {
        // A listed file has no root, so there a relative path may start anywhere.
        if (has_root ? fits(pattern.substr(2), below(path, root))
                     : fits('*' + pattern.substr(1), path))
          return true;
      } else if (fits(pattern, pattern.starts_with('/') ? path : file_name_of(path))) {
        return true;
      }
    }
  }
  return std::ranges::any_of(patterns_, [&](const std::string& pattern) {
    return pattern.starts_with('/') && lies_in(root, pattern);
  });
}

bool Exclusions::excludes(std::string_view path) const {
  bool has_root = false;
  bool is_in_bin = is_bin(file_name_of(path));
  for (std::string_view folder = parent_of(path); !folder.empty(); folder = parent_of(folder)) {
    if (roots_.contains(folder)) {
      // A bin that was itself given is walked.
      if ((is_in_bin && !has_root) || matches(path, folder)) return true;
      has_root = true;
    }
    is_in_bin = is_in_bin || is_bin(file_name_of(folder));
  }
  return !has_root && matches(path, "");
}

}  // namespace percepta::store

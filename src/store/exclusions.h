#pragma once

#include <set>
#include <vector>

#include "store/paths.h"

namespace percepta::store {

/// Decides which files a job leaves out: those that the user's patterns match, and those in the
/// folders where systems keep deleted files and thumbnails.
class Exclusions {
 public:
  /// A pattern without a slash is a name, at any depth. Any other is a path below one of `roots`,
  /// or an absolute one.
  Exclusions(std::vector<std::string> patterns, const std::set<std::string>& roots)
      : patterns_(std::move(patterns)), roots_(roots.begin(), roots.end()) {}

  /// Adds the forms in which a job keeps a pattern. A path into one of `roots` is also kept
  /// relative to that root, so that it still holds once the library has moved.
  static void remember(const std::string& pattern, const std::set<std::string>& roots,
                       std::vector<std::string>& patterns);

  /// Whether the absolute path, or a folder above it, is left out.
  bool excludes(std::string_view path) const;

 private:
  bool matches(std::string_view path, std::string_view root) const;

  std::vector<std::string> patterns_;
  std::set<std::string, std::less<>> roots_;
};

}  // namespace percepta::store

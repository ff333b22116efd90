// Finds other programs, asks them questions, and hands over to them.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace percepta::launcher {

namespace fs = std::filesystem;

/// Changes to the environment. A variable without a value is removed.
using Variables = std::map<std::string, std::optional<std::string>>;

struct Command {
  std::vector<std::string> words;
  Variables variables;

  /// Puts `path` first in a variable that lists paths.
  void prepend_path(const std::string& name, const fs::path& path);
};

/// As a shell finds it, and without following links.
std::optional<fs::path> find_program(const std::string& name);

struct Output {
  bool has_succeeded = false;
  std::string text;

  std::vector<std::string> lines() const;
};

/// Has a child process call `body`, and returns what that prints to either stream. A crash of
/// another program's library then ends only the child.
Output output_of(const std::function<void()>& body);
Output output_of(const Command& command);

/// Replaces this process, or throws.
[[noreturn]] void become(const Command& command);

}  // namespace percepta::launcher

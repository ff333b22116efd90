#pragma once

#include "launcher/process.h"

namespace percepta::launcher {

/// Percepta's replacement for llama.cpp's libmtmd, and whether a program can use it.
class Libmtmd {
 public:
  /// The folder need not hold one.
  explicit Libmtmd(const fs::path& folder);

  const fs::path& file() const { return file_; }

  /// Returns why `program` cannot load this libmtmd in place of its own, or "" if it can.
  std::string misfit_for_program(const fs::path& program) const;
  /// Returns why this libmtmd does not fit the llama.cpp libraries in `folder`, or "" if it does.
  std::string misfit_for_libraries(const fs::path& folder) const;

  void apply_to(Command& command) const;

 private:
  fs::path file_;
};

/// Whether the program is linked to any libmtmd.
bool loads_libmtmd(const fs::path& program);

}  // namespace percepta::launcher

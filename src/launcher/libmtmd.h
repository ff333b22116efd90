#pragma once

#include "launcher/process.h"

namespace percepta::launcher {

/// Percepta's replacement for llama.cpp's libmtmd, and whether a program can use it.
class Libmtmd {
 public:
  /// The folder need not hold one.
  explicit Libmtmd(const fs::path& folder);

  const fs::path& file() const { return file_; }

  /// These two return why it does not fit, or "" if it does.
  std::string misfit_for_program(const fs::path& program) const;
  std::string misfit_for_libraries(const fs::path& folder) const;

  void apply_to(Command& command) const;

 private:
  fs::path file_;
};

/// Whether the program is linked to any libmtmd.
bool loads_libmtmd(const fs::path& program);

}  // namespace percepta::launcher

// Decides how Percepta gets into a program: as its libmtmd, as a ggml device, or not at all.
#pragma once

#include "launcher/process.h"

namespace percepta::launcher {

struct Request {
  std::vector<std::string> words;  ///< The program and its arguments.
  std::string only;                ///< "device" or "libmtmd" to insist on that, or "".
  std::string libmtmd_folder;      ///< In place of the installed one's, or "".
};

struct Launch {
  Command command;  ///< It is the request's own if Percepta is not in use.
  bool is_in_use = false;
  std::string explanation;
};

Launch plan_launch(const Request& request);

/// The variables that give any program of llama.cpp the device.
Variables variables_of_device();

}  // namespace percepta::launcher

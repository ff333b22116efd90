#pragma once

#include "cli/commands.h"

namespace percepta::cli {

struct Input {
  std::string path;
  /// What its output is named after: its path below the folder that was given, else its file name.
  std::string name;
};

/// The files that the command line names, lists, or has in its folders. Those of a folder come in
/// order, and without hidden ones or the output's own.
std::vector<Input> gather_inputs(const Arguments& arguments);

}  // namespace percepta::cli

#pragma once

#include "cli/commands.h"

namespace percepta::cli {

struct Input {
  std::string path;
  /// What its output is named after. For a file on the command line that is its own name, and
  /// otherwise its path below the folder that holds all the given folders and listed files.
  std::string name;
  bool is_walked = false;  ///< It was found in a folder, and so may be anything.
};

/// Whether its name ends as that of a file which the model encodes would.
bool is_named_as_media(const std::string& path, const Encoder& encoder);

/// The files that the command line names, lists, or has in its folders. Those of a folder come in
/// order, and without hidden ones or those of the job's folder.
std::vector<Input> gather_inputs(const Arguments& arguments, const std::string& job_folder);

}  // namespace percepta::cli

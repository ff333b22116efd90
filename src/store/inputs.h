// Finds the files that a run is given, by name, in a list or in folders.
#pragma once

#include "store/exclusions.h"
#include "store/model.h"

namespace percepta::store {

struct Input {
  std::string path;  ///< As it was given.
  /// What its output is named after. For a file that was given by name, that is its own name, and
  /// otherwise its path below the folder that holds all the given folders and listed files.
  std::string name;
  bool is_walked = false;  ///< It was found in a folder, and so may be anything.
};

/// The paths that a run was given, before any folder is walked.
class GivenPaths {
 public:
  /// `list` names a file with a path on each line, or is empty.
  GivenPaths(const std::vector<std::string>& paths, const std::string& list);

  /// The absolute paths of the folders among them.
  const std::set<std::string>& folders() const { return folders_; }
  /// The absolute paths of those that do not exist.
  const std::set<std::string>& missing() const { return missing_; }

  struct Found {
    std::vector<Input> inputs;
    int64_t excluded = 0;  ///< An excluded folder counts once.
  };
  /// A folder's files come in order, without hidden ones or those in `job_folder`. Fails if there
  /// are no files at all.
  Found walk(const Exclusions& exclusions, const fs::path& job_folder) const;

 private:
  struct Path {
    std::string path;
    bool is_listed = false;
    bool is_folder = false;
  };

  void add(const std::string& path, bool is_listed);
  std::string name_of(const Path& given) const;

  std::string list_;
  std::vector<Path> paths_;
  std::set<std::string> folders_;
  std::set<std::string> missing_;
  std::string common_folder_;
};

/// Whether the name ends as that of a file which the model encodes would.
bool is_named_as_media(const std::string& path, const Model& model);

}  // namespace percepta::store

#pragma once

#include <cstdio>
#include <filesystem>
#include <unordered_map>
#include <unordered_set>

#include "cli/console.h"
#include "cli/inputs.h"

namespace percepta::cli {

/// One input of a run, and where its rows go.
struct Item {
  std::string input;
  std::string output;  ///< Empty if the rows are not kept.
  std::string stamp;   ///< In a job: the input's size and time, before it was read.
};

/// A folder of rows. job.json says what made them, and manifest.jsonl gains a line for each input
/// once its file is whole, so a run may be killed at any moment and be run again.
class Job {
 public:
  /// Fails if another run has the folder, or if its rows were made with other `settings`.
  Job(const std::string& folder, const Json& settings);

  /// Of those inputs that are not finished, or have changed since. Each gets a file of its own.
  std::vector<Item> items_for(const std::vector<Input>& inputs);
  int64_t finished_before() const { return finished_before_; }
  /// `result` says what became of it.
  void record(const Item& item, const Json& result);

 private:
  struct Entry {
    std::string output;  ///< Within the folder.
    std::string stamp;   ///< Empty unless it is finished.
    bool is_planned = false;
  };

  void settle(const Json& settings) const;
  void read_manifest();
  std::string free_name(const std::string& name);

  std::filesystem::path folder_;
  std::filesystem::path manifest_path_;
  std::string extension_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> manifest_;
  std::unordered_map<std::string, Entry> entries_;  ///< By the input's absolute path.
  std::unordered_set<std::string> taken_;           ///< In lower case, as some disks see names.
  std::unordered_map<std::string, int> copies_;
  int64_t finished_before_ = 0;
};

}  // namespace percepta::cli

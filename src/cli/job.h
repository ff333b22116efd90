#pragma once

#include <unordered_set>

#include "cli/array.h"
#include "cli/inputs.h"

namespace percepta::cli {

/// One input of a run, and where its rows go.
struct Item {
  std::string input;
  std::string output;  ///< Empty if the rows are not kept.
  /// It is passed over if it is no media: it was found in a folder, and has never had rows.
  bool may_be_skipped = false;
  // In a job: the input's size and time, and then its digest, before it was read.
  std::string stamp;
  std::string sha256;
};

/// A folder of rows. job.json says what made them, and manifest.jsonl whose they are.
class Job {
 public:
  /// Fails if another run has the folder, or if its rows were made with other `settings`. With an
  /// `array`, the folder packs all the rows in one file, and `finish` writes the array from that.
  Job(const std::string& folder, const Json& settings, std::optional<ArrayFiles> array);

  /// No object if they are missing or damaged.
  static Json settings_in(const std::filesystem::path& folder);
  static constexpr int kFormatVersion = 1;
  /// That in which the folder's rows were made, or auto if it has none.
  static percepta_precision precision_in(const std::string& folder);

  /// Of those inputs that are not finished, or have changed since. Inputs that have moved keep
  /// their rows, and those that are gone stop being current.
  std::vector<Item> items_for(const std::vector<Input>& inputs,
                              const std::vector<std::string>& given);
  int64_t finished_before() const { return finished_before_; }

  void keep(const Item& item, const Rows& rows, const Json& description);
  void record_error(const Item& item, const std::string& error);
  void record_skip(const Item& item);
  /// Returns how many inputs' rows are stale. If it `prunes`, they are deleted.
  int64_t finish(bool prunes);

 private:
  using Entry = Manifest::Entry;
  class Strays;

  void settle() const;
  void remove_file_of(const Manifest::Stored& rows) const;
  /// Also takes a new stamp for an input whose content is the same.
  bool has_rows_for(Entry& entry, Item& item);
  void mark(Entry& entry, const std::string& error);
  void review(Entry& entry);
  void sort_folders(const std::vector<std::string>& given);
  bool may_prune(const Entry& entry) const;
  std::string free_name(const std::string& base);

  std::filesystem::path folder_;
  Json settings_;
  std::string extension_;
  Manifest manifest_;
  std::optional<ArrayFiles> array_;
  std::optional<PackedRows> packed_;       ///< For an array.
  std::unordered_set<std::string> taken_;  ///< In lower case, as some disks see names.
  std::unordered_map<std::string, int> copies_;
  std::vector<std::string> absent_folders_;
  std::vector<std::string> present_folders_;
  int64_t finished_before_ = 0;
};

}  // namespace percepta::cli

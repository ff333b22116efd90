#pragma once

#include "base/log.h"
#include "store/array.h"

namespace percepta::store {

/// Where the rows of many inputs go.
struct JobPlace {
  fs::path folder;
  std::optional<ArrayFiles> array;

  /// A name that ends in .npy is an array's, unless a folder has it. Any other is a folder's.
  static JobPlace of(const std::string& output);
  const fs::path& shown() const { return array ? array->array : folder; }
  /// The settings of the job or, if that is lost, of its array. Nothing if neither has rows.
  std::optional<JobSettings> stored_settings() const;
};

/// A job's folder, opened for one run. job.json says what makes the rows, and manifest.jsonl whose
/// they are.
class Job {
 public:
  /// Fails if another run has the folder, or if its rows were made by another model or with other
  /// options. It migrates an earlier format, marks the rows that are damaged, restores them from
  /// the array where it can, and follows a library that has moved with the job.
  Job(const Model& model, JobPlace place, const std::string& format, Log log);

  const JobPlace& place() const { return place_; }
  JobSettings& settings() { return settings_; }
  Manifest& manifest() { return manifest_; }
  RowFiles& files() { return files_.value(); }

  /// Notes the tower's identity, before its first rows are stored.
  void record_tower(Kind kind);
  void save_settings() const { settings_.write(place_.folder); }
  /// Leaves the folder tidy, and writes the array. One without current rows is removed only if it
  /// `may_remove_array`.
  void finish(bool may_remove_array);

 private:
  void read_settings(const Json& options, const std::optional<ArrayReader>& array);
  void verify_rows(const std::optional<ArrayReader>& array, bool is_in_step);

  const Model& model_;
  JobPlace place_;
  Log log_;
  Manifest manifest_;
  JobSettings settings_;
  std::optional<RowFiles> files_;
};

}  // namespace percepta::store

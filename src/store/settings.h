#pragma once

#include <set>

#include "store/model.h"
#include "store/paths.h"

namespace percepta::store {

/// A job's job.json: what makes its rows, and where its inputs are. An array's list has a copy.
struct JobSettings {
  static constexpr int kFormatVersion = 2;
  static constexpr std::string_view kName = "job.json";

  int format_version = kFormatVersion;
  std::string model;       ///< The name, as it was given.
  std::string model_path;  ///< Its absolute path, unless it is on the hub.
  std::string fingerprint;
  /// The identity of each tower that has made rows, by the kind of input. Format 1 had checksums.
  Json towers = Json::object();
  /// The `format` of the rows' files, the `precision`, and each option of an input.
  Json options = Json::object();
  /// The folder that held the job or its array when it last ran.
  std::string location;
  std::set<std::string> roots;  ///< The folders that runs were given.
  std::vector<std::string> exclude;
  /// A checksum of the entries from which the array and its list were last written.
  std::string list_id;

  /// Returns nothing if these are not a job's fields. Fails if a later release wrote them.
  static std::optional<JobSettings> from_json(Json fields, const fs::path& source);
  /// Returns nothing if the folder's job.json is missing or invalid.
  static std::optional<JobSettings> read(const fs::path& folder);
  Json to_json() const;
  void write(const fs::path& folder) const;

  bool pools() const { return options.value("pool", Json()) == true; }
  /// The name by which the model can be opened from any folder.
  const std::string& model_to_open() const { return model_path.empty() ? model : model_path; }
};

/// Says how the model differs from the one that made rows of these kinds. Empty if it does not.
std::string difference_of_models(const JobSettings& stored, const Model& model,
                                 std::span<const Kind> kinds = kKinds);
/// Says which option differs. One that was not stored had its default.
std::string difference_of_options(const Json& stored, const Json& current, const Json& defaults);

}  // namespace percepta::store

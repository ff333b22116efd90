#pragma once

#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"
#include "formats/metadata_limit.h"

namespace percepta::formats {

/// Fails, naming `file`, unless it is JSON that nests no more deeply than a real model's.
nlohmann::json parse_json(std::string_view text, const std::string& file);

/// Collects the values of the settings that are read between `start` and `finish`.
class SettingsLog {
 public:
  void start();
  /// Returns a JSON object with a member for each setting.
  std::string finish();

 private:
  friend class Settings;

  std::shared_ptr<nlohmann::json> values_;  ///< Null while nothing is being collected.
};

/// A model's settings, from GGUF metadata or a JSON file. A key may be a path, "size.height".
/// Null counts as absent. A getter fails, naming the file and the key, if the value has the wrong
/// type or range, or is absent and has no fallback.
class Settings {
 public:
  static constexpr int kMaxCount = 1 << 16;

  Settings(nlohmann::json values, std::string file);
  static Settings empty(std::string file);
  static Settings from_json(std::string_view text, const std::string& file);
  static Settings from_json_file(const File& file, MetadataLimit limit);
  std::string to_json() const;

  /// The keys under `key`; empty if there are none.
  Settings section(std::string_view key) const;
  bool has(std::string_view key) const;
  bool has_number(std::string_view key) const;
  /// The members of the object at `key`, or the indices of the list.
  std::vector<std::string> keys(std::string_view key) const;

  int integer(std::string_view key, int lowest, int highest,
              std::optional<int> fallback = {}) const;
  /// A size or a number of things: at least 1.
  int count(std::string_view key, std::optional<int> fallback = {}) const;
  /// Positive and finite.
  double real(std::string_view key, std::optional<double> fallback = {}) const;
  bool flag(std::string_view key, bool fallback) const;
  std::string text(std::string_view key, std::optional<std::string_view> fallback = {}) const;
  /// Nested lists are flattened, and a lone number is a list of one.
  std::vector<double> reals(std::string_view key) const;
  std::vector<int> integers(std::string_view key, int lowest, int highest) const;

  /// A copy that notes each key that it, or a section of it, is asked about.
  Settings noting_reads() const;
  /// Says that the key is passed over on purpose.
  void ignore(std::string_view key) const;
  /// The same, but only if it has the value that is taken for granted, given in JSON.
  void assume(std::string_view key, std::string_view value) const;
  /// Of such a copy: whether the key is there, and has not been asked about.
  bool is_unread(std::string_view key) const;
  /// Of such a copy: the outermost keys that have not been asked about, whole or in part.
  std::vector<std::string> unread_keys() const;

  /// A copy whose keys appear in `log` as "NAME.KEY" when they are read.
  Settings logged_to(std::shared_ptr<SettingsLog> log, std::string_view name) const;

  /// Fails with "FILE: KEY is VALUE, but `why`".
  [[noreturn]] void reject(std::string_view key, std::string_view why) const;

 private:
  const nlohmann::json* find(std::string_view key) const;
  void log_value(std::string_view key, const nlohmann::json& value) const;
  /// Logs the fallback, so that a setting which is later spelt out with that value is the same.
  template <class T>
  T use_fallback(std::string_view key, T fallback) const;

  std::shared_ptr<const nlohmann::json> values_;
  std::string file_;
  std::string prefix_;
  std::shared_ptr<std::set<std::string>> asked_;
  std::shared_ptr<SettingsLog> log_;
  std::string logged_prefix_;
};

}  // namespace percepta::formats

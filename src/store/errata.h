// Finds the stored rows that the table of errata says are wrong.
#pragma once

#include <map>

#include "base/log.h"
#include "store/entry.h"
#include "store/settings.h"

namespace percepta::store {

/// The version of the rules by which rows are made now. Only a fix that changes rows raises it, and
/// that fix adds its erratum to the table in errata_table.cpp.
inline constexpr int kRules = 4;

struct Erratum;

/// Judges the rows of one job or array. It refers to its arguments.
class Errata {
 public:
  /// Without a `model`, the errata that depend on its settings are not found.
  Errata(const JobSettings& settings, const Model* model) : settings_(settings), model_(model) {}
  /// For a search or a load, which must be quick, and so looks into only a few hundred files.
  static Errata for_reading(const JobSettings& settings, const Model* model);

  /// Whether any erratum could apply to this model's rows of these rules.
  bool may_apply(int rules) const;
  /// Why the entry's rows are wrong, or nothing if they are right. It may read the input's file.
  std::string reason_for(const Entry& entry);
  /// How many entries could not be judged without reading more files.
  int64_t unjudged() const { return unjudged_; }

 private:
  std::string family(Kind kind) const;
  bool concerns(const Erratum& erratum, int rules) const;
  std::string reason_in_file(const Entry& entry, Kind kind, std::span<const Erratum* const> errata);

  const JobSettings& settings_;
  const Model* model_;
  int64_t bytes_left_ = INT64_MAX;
  int64_t unjudged_ = 0;
};

/// Counts wrong inputs by their reason, so that each reason is told once.
class ErrataCounts {
 public:
  void add(const std::string& reason) {
    if (!reason.empty()) ++counts_[reason];
  }
  void set_unjudged(int64_t count) { unjudged_ = count; }
  void log(const Log& log, const fs::path& place, std::string_view consequence) const;

 private:
  std::map<std::string, int64_t> counts_;
  int64_t unjudged_ = 0;
};

}  // namespace percepta::store

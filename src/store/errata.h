// The table of errata says which rows of earlier releases are wrong.
#pragma once

#include <map>

#include "base/log.h"
#include "store/entry.h"
#include "store/settings.h"

namespace percepta::store {

/// The version of the rules by which rows are made now. Only a fix that changes rows raises it, and
/// that fix adds its erratum to the table in errata.cpp.
inline constexpr int kRules = 3;

/// Judges the rows of one job or array. It refers to its arguments.
class Errata {
 public:
  /// Without a `model`, the errata that depend on its settings are not found.
  Errata(const JobSettings& settings, const Model* model) : settings_(settings), model_(model) {}

  /// Whether any erratum could apply to this model's rows of these rules.
  bool may_apply(int rules) const;
  /// Why the entry's rows are wrong, or nothing if they are right. It may read the input's header.
  std::string reason_for(const Entry& entry) const;

 private:
  std::string family(Kind kind) const;

  const JobSettings& settings_;
  const Model* model_;
};

/// Counts wrong inputs by their reason, so that each reason is told once.
class ErrataCounts {
 public:
  void add(const std::string& reason) {
    if (!reason.empty()) ++counts_[reason];
  }
  void log(const Log& log, const fs::path& place, std::string_view consequence) const;

 private:
  std::map<std::string, int64_t> counts_;
};

}  // namespace percepta::store

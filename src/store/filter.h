#pragma once

#include "store/stored.h"

namespace percepta::store {

/// Which inputs a search may find. An empty field lets all through.
struct Filter {
  std::string under;  ///< A folder's path, or else the last names of one.
  std::string kind;   ///< One of kKindsOfSource.
  // Each of these is a year, a month or a day, which is itself included.
  std::string since;
  std::string until;

  /// Fails on a field that makes no sense.
  void check() const;
  /// Sets the scores of the inputs that are ruled out to `excluded`. One whose date was not stored
  /// is left to admits_date().
  void apply(const Stored& stored, std::span<float> scores, float excluded) const;
  /// Looks into the file if its date was not stored.
  bool admits_date(const Source& input) const;
};

}  // namespace percepta::store

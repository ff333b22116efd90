#pragma once

#include "store/filter.h"

namespace percepta::store {

/// A vector to be near to, or to stay away from.
struct Term {
  std::vector<float> vector;
  std::optional<int64_t> row;  ///< A row of the index, in place of `vector`.
  bool is_unwanted = false;
};

struct Query {
  std::vector<Term> terms;
  Filter filter;
  int64_t count = 0;
};

/// The vector of unit length by whose cosine the rows are ranked. `path` names the index in errors.
std::vector<float> direction_of(std::span<const Term> terms, const Stored& stored,
                                const std::string& path);

/// Fails unless the index has such a row.
void require_row(const Stored& stored, int64_t row);

}  // namespace percepta::store

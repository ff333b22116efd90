#pragma once

#include "nn/grids.h"
#include "nn/layers.h"

namespace percepta::nn {

/// Cross-attention from a few learned queries to all the cells of each piece.
struct QueryPooling {
  Linear q;
  Linear k;
  Linear v;
  Linear out;
  int heads = 0;

  Value operator()(Value queries, Value keys, Value values, const Grids& grids) const {
    const Grids asking(grids.size(), {static_cast<int>(queries.rows()), 1});
    return out(attention(repeat(q(queries), grids.size()), k(keys), v(values), heads,
                         each_to_its_own(asking, grids)));
  }
};

}  // namespace percepta::nn

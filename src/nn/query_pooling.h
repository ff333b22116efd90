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
    std::vector<graph::Segment> segments = *each_alone(grids);
    Range asking;
    for (graph::Segment& segment : segments)
      segment.queries = asking = {asking.end(), queries.rows()};
    return out(attention(repeat(q(queries), grids.size()), k(keys), v(values), heads,
                         std::make_shared<const std::vector<graph::Segment>>(segments)));
  }
};

}  // namespace percepta::nn

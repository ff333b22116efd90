#pragma once

#include <vector>

#include "media/image.h"

namespace percepta::media {

/// What a tower is given for each piece of one input, with the memory that it points into.
struct Prepared {
  std::vector<PieceData> pieces;
  std::vector<Image> images;
  std::vector<std::vector<float>> floats;
};

}  // namespace percepta::media

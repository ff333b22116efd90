#pragma once

#include <span>
#include <vector>

#include "media/resize.h"

namespace percepta::media {

inline constexpr int kFractionBits = 22;

/// One axis of a resize: the `source` range of `inputs` pixels becomes `outputs` pixels.
struct Axis {
  int inputs;
  Extent source;
  int outputs;
};

/// The filter taps of `count` outputs along one axis, from output `first` on: the run of inputs
/// that makes each output, and their weights with kFractionBits fractional bits.
class Taps {
 public:
  Taps(const Axis& axis, int first, int count, Filter filter, ResizeLibrary library);

  /// Returns these taps with their inputs numbered from `first` on.
  Taps shifted(int first) const;
  /// Returns the taps for a mirrored line of so many `inputs`, whose outputs are mirrored too.
  Taps mirrored(int inputs) const;

  int outputs() const { return static_cast<int>(begins_.size()); }
  int begin(int output = 0) const { return begins_[output]; }
  int end(int output) const { return begins_[output] + static_cast<int>(weights(output).size()); }
  int end() const { return end(outputs() - 1); }
  std::span<const int32_t> weights(int output) const {
    return {weights_.data() + offsets_[output], weights_.data() + offsets_[output + 1]};
  }

 private:
  std::vector<int> begins_;
  std::vector<size_t> offsets_{0};
  std::vector<int32_t> weights_;
};

}  // namespace percepta::media

// What tells one model's towers from another's, whatever their files are named.
#pragma once

#include "runtime/encoder.h"

namespace percepta::runtime {

struct TowerIdentity {
  std::string family;
  uint64_t tensors = 0;  ///< A checksum of the tensors that the tower binds.
  /// A JSON object of the settings that the family read. One that the model lacks is null.
  std::string settings;

  /// Sums up all three.
  uint64_t fingerprint() const;
};

/// Reads the tower's weights. With `takes_video`, the settings for video are included.
TowerIdentity identity_of(const families::Tower& tower, const InputOptions& options,
                          bool takes_video);

}  // namespace percepta::runtime

#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

namespace percepta {

/// XXH3 in 64 bits. It tells apart data that differ by accident, at the speed of reading them.
class Checksum {
 public:
  Checksum();

  /// The result does not depend on how the bytes are divided among calls.
  void add(std::string_view bytes);
  uint64_t value() const;

 private:
  std::shared_ptr<void> state_;
};

uint64_t checksum_of(std::string_view bytes);

}  // namespace percepta

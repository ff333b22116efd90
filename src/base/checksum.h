#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <string_view>

namespace percepta {

/// Tells data apart that differ by accident, at the speed of reading them.
class Checksum {
 public:
  void add(std::string_view bytes) {
    mix(bytes.size());
    for (; bytes.size() >= sizeof(uint64_t); bytes.remove_prefix(sizeof(uint64_t))) {
      uint64_t word = 0;
      std::memcpy(&word, bytes.data(), sizeof word);
      mix(word);
    }
    for (const unsigned char byte : bytes) mix(byte);
  }

  uint64_t value() const { return state_; }

 private:
  void mix(uint64_t word) { state_ = std::rotl((state_ ^ word) * 0x9E3779B97F4A7C15U, 29); }

  uint64_t state_ = 1;
};

}  // namespace percepta

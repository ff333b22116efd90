// The tests here use the public headers alone, and raw inputs, so that they run in any build.
#pragma once

#include <gmock/gmock.h>

#include <filesystem>
#include <random>

#include "percepta/percepta.hpp"

namespace percepta {

inline Encoder open(const std::string& family, Options options = {}) {
  if (options.precision == PERCEPTA_PRECISION_AUTO) options.precision = PERCEPTA_PRECISION_F32;
  const std::filesystem::path folder = FIXTURES "/" + family;
  return Encoder(exists(folder / "mmproj.gguf") ? folder / "mmproj.gguf" : folder / "hf", options);
}

inline std::vector<uint8_t> noise(int width, int height) {
  std::mt19937 random(width);
  std::vector<uint8_t> pixels(static_cast<size_t>(width) * height * 3);
  for (uint8_t& value : pixels) value = random();
  return pixels;
}

inline auto fails_with(percepta_status status) {
  return testing::Throws<Error>(testing::Property(&Error::status, status));
}

}  // namespace percepta

#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <string>

namespace percepta {

/// For a fixture's SetUp. It skips the test or, if PERCEPTA_TEST_REQUIRE names the device, fails
/// it.
inline void report_absent(const std::string& device, const std::string& cause) {
  const char* const required = std::getenv("PERCEPTA_TEST_REQUIRE");
  if (required != nullptr && required == device) FAIL() << cause;
  GTEST_SKIP() << device << " is absent, and not required: " << cause;
}

}  // namespace percepta

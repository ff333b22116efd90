// What llama.cpp's options have no place for comes from the environment.
#pragma once

#include "percepta/percepta.hpp"

namespace percepta::mtmd::settings {

/// Throws if a variable has a wrong value.
Options options();

/// llama.cpp's programs hide all but warnings, so the launcher asks for Percepta's use to be one.
bool announces();

}  // namespace percepta::mtmd::settings

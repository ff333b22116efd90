#pragma once

#include "base/content.h"

namespace percepta::store {

/// The day on which a photo, a clip or a recording was made. If the file does not say, as a
/// document or a screenshot does not, it is the day on which the file was last changed.
std::string date_of_file(const std::string& path, const Content& content);
/// The same for a file that is not open. It is empty if the file cannot be read.
std::string date_of_file(const std::string& path);

}  // namespace percepta::store

// This header needs no library, so the layers above the public interface may use it too.
#pragma once

#include <iterator>
#include <string_view>

namespace percepta {

/// The memory of a vector, a span or an array, for a file or a checksum.
template <class Items>
std::string_view as_chars(const Items& items) {
  return {reinterpret_cast<const char*>(std::data(items)),
          std::size(items) * sizeof(*std::data(items))};
}

}  // namespace percepta

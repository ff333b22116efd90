// The border of the C API: no exception and no unchecked argument crosses it.
#pragma once

#include <algorithm>
#include <cstring>
#include <string>
#include <string_view>

#include "base/error.h"
#include "percepta/percepta.h"

namespace percepta::api {

/// Records the exception being handled as this thread's last error.
percepta_status record_failure() noexcept;

template <class Body>
percepta_status guarded(const Body& body) noexcept {
  try {
    body();
    return PERCEPTA_OK;
  } catch (...) {
    return record_failure();
  }
}

template <class T>
T* required(T* pointer, std::string_view name) {
  if (pointer == nullptr) fail(Fault::kArgument, "the argument `{}` must not be NULL", name);
  return pointer;
}

template <class Struct>
size_t size_of(const Struct& given) {
  constexpr size_t kLargest = 4096;
  if (given.struct_size < sizeof(size_t) || given.struct_size > kLargest) {
    fail(Fault::kArgument, "struct_size is {}; set it to the size of its structure",
         given.struct_size);
  }
  return given.struct_size;
}

/// A caller's structure, which may be of an older or a newer version, in this one's layout.
template <class Struct>
Struct current_version_of(const Struct* given) {
  Struct current{};
  if (given == nullptr) return current;
  const std::string_view bytes(reinterpret_cast<const char*>(given), size_of(*given));
  if (bytes.find_first_not_of('\0', sizeof current) != std::string_view::npos) {
    fail(Fault::kArgument, "an option is set that Percepta {} does not have; use a newer library",
         percepta_version());
  }
  std::memcpy(&current, given, std::min(bytes.size(), sizeof current));
  return current;
}

/// Fills as much of a caller's structure as its version has.
template <class Struct>
void fill(Struct& given, Struct current) {
  current.struct_size = size_of(given);
  std::memcpy(&given, &current, std::min(current.struct_size, sizeof current));
}

}  // namespace percepta::api

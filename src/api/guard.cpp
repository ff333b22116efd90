#include "api/guard.h"

#include <array>
#include <filesystem>
#include <new>

namespace percepta::api {
namespace {

/// The buffers have a fixed size, so that recording a failure cannot fail.
using Text = std::array<char, 4096>;
thread_local Text last_error;
thread_local Text last_input;
thread_local size_t cause_offset = 0;

void copy_printable(std::initializer_list<std::string_view> parts, Text& text) {
  char* end = text.data();
  for (const std::string_view part : parts) end += part.copy(end, &text.back() - end);
  *end = '\0';
  // Names from files and users may hold anything.
  std::replace_if(text.data(), end, [](unsigned char c) { return c < ' ' || c == 0x7F; }, '?');
}

percepta_status record(percepta_status status, std::initializer_list<std::string_view> parts,
                       std::string_view input = {}) {
  copy_printable(parts, last_error);
  copy_printable({input}, last_input);
  cause_offset = std::min(input.empty() ? 0 : input.size() + 2, std::strlen(last_error.data()));
  return status;
}

percepta_status record_file_error(const std::filesystem::filesystem_error& error) noexcept try {
  const std::string path = error.path1().string();
  return record(PERCEPTA_ERROR_FILE, {path, ": ", error.code().message()}, path);
} catch (...) {
  return record(PERCEPTA_ERROR_FILE, {error.what()});  // That needs no memory.
}

percepta_status status_of(Fault fault) {
  switch (fault) {
    case Fault::kArgument:
      return PERCEPTA_ERROR_ARGUMENT;
    case Fault::kModel:
      return PERCEPTA_ERROR_MODEL;
    case Fault::kInput:
      return PERCEPTA_ERROR_INPUT;
    case Fault::kFile:
      return PERCEPTA_ERROR_FILE;
    case Fault::kNetwork:
      return PERCEPTA_ERROR_NETWORK;
    case Fault::kMemory:
      return PERCEPTA_ERROR_MEMORY;
    case Fault::kCancelled:
      return PERCEPTA_ERROR_CANCELLED;
    case Fault::kInternal:
      break;
  }
  return PERCEPTA_ERROR_INTERNAL;
}

}  // namespace

percepta_status record_failure() noexcept {
  try {
    throw;
  } catch (const Failure& failure) {
    return record(status_of(failure.fault()), {failure.what()}, failure.input());
  } catch (const std::bad_alloc&) {
    return record(PERCEPTA_ERROR_MEMORY,
                  {"there is not enough memory; free some, or give a smaller input"});
  } catch (const std::filesystem::filesystem_error& error) {
    return record_file_error(error);
  } catch (const std::exception& error) {
    return record(PERCEPTA_ERROR_INTERNAL, {error.what(), "; please report this"});
  } catch (...) {
    return record(PERCEPTA_ERROR_INTERNAL, {"a callback threw an exception"});
  }
}

}  // namespace percepta::api

const char* percepta_last_error() { return percepta::api::last_error.data(); }

const char* percepta_last_error_input() { return percepta::api::last_input.data(); }

const char* percepta_last_error_cause() {
  return percepta::api::last_error.data() + percepta::api::cause_offset;
}

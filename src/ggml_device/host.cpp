#include "ggml_device/host.h"

#include <cstdio>

#include "base/error.h"
#include "os/os.h"

namespace percepta::ggml_device {
namespace {

Host functions;
void (*write_to_log)(Severity, const char* format, ...) = nullptr;

template <class Function>
void require(Function& function, const void* caller, const char* name) {
  function = reinterpret_cast<Function>(os::find_function(caller, name));
  if (function == nullptr) {
    fail(Fault::kArgument, "it has no function {}, as happens when it is linked statically", name);
  }
}

}  // namespace

void connect_to_host(const void* caller) {
  require(write_to_log, caller, "ggml_log_internal");
#define PERCEPTA_FIND(name, ...) require(functions.name, caller, "ggml_" #name);
  PERCEPTA_GGML_FUNCTIONS(PERCEPTA_FIND)
#undef PERCEPTA_FIND
}

const Host& ggml() { return functions; }

void log(Severity severity, const std::string& message) {
  if (write_to_log != nullptr) return write_to_log(severity, "percepta: %s\n", message.c_str());
  // A host without a log could not otherwise be told why the device declines.
  std::fprintf(stderr, "percepta: %s\n", message.c_str());
}

}  // namespace percepta::ggml_device

#include "mtmd/upstream.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <filesystem>
#include <mutex>

#include "mtmd/report.h"

/// Marks this library, in case a copy of it has been put in the place of llama.cpp's.
extern "C" MTMD_API const char mtmd_is_percepta = 1;

namespace percepta::mtmd::upstream {
namespace {

struct Library {
  void* handle = nullptr;
  std::string absence;
};

Dl_info origin_of(void* function) {
  Dl_info origin{};
  require(dladdr(function, &origin) != 0, "a function of llama.cpp is in no shared library");
  return origin;
}

Library load() {
  const std::filesystem::path path =
      std::filesystem::path(origin_of(reinterpret_cast<void*>(&llama_tokenize)).dli_fname)
          .replace_filename(PERCEPTA_MTMD_FILE);
  void* const handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) return {nullptr, fmt::format("it cannot be loaded ({})", dlerror())};
  if (dlsym(handle, "mtmd_is_percepta") != nullptr)
    return {nullptr, fmt::format("Percepta's has replaced it at {}", path.string())};
  return {handle};
}

const Library& library() {
  static const auto* const kLibrary = new Library(load());  // Programs call it while they exit.
  if (kLibrary->handle == nullptr || Running::on_this_thread()) return *kLibrary;
  // Apart from the loading, since this call comes back here.
  static std::once_flag logs;
  std::call_once(logs, [] {
    const Running running;
    call<::mtmd_helper_log_set>(
        +[](ggml_log_level level, const char* text, void* /*user*/) { log_text(level, text); },
        nullptr);
  });
  return *kLibrary;
}

}  // namespace

const std::string& absence() { return library().absence; }

void* counterpart(void* ours) {
  const char* const name = origin_of(ours).dli_sname;
  require(absence().empty(),
          fmt::format("{} needs llama.cpp's own libmtmd, but {}", name, absence()));
  void* const theirs = dlsym(library().handle, name);
  require(theirs != nullptr, fmt::format("llama.cpp's own libmtmd lacks {}; build Percepta's again "
                                         "for the llama.cpp that you run",
                                         name));
  return theirs;
}

}  // namespace percepta::mtmd::upstream

#include "launcher/libmtmd.h"

#include <dlfcn.h>
#include <fmt/format.h>

namespace percepta::launcher {
namespace {

constexpr const char* kAbsent = "this installation has no libmtmd";

struct Linked {
  std::string name;
  fs::path path;
};

/// The libmtmd that the dynamic linker would give the program.
std::optional<Linked> linked_libmtmd(Command ldd, const fs::path& program) {
  ldd.words = {"ldd", program};
  // A line reads "\tlibmtmd.so.1 => /folder/libmtmd.so.1 (0x7f...)".
  for (const std::string& line : output_of(ldd).lines()) {
    const size_t arrow = line.find(" => ");
    if (!line.starts_with("\tlibmtmd.so") || arrow == std::string::npos) continue;
    const std::string place = line.substr(arrow + 4);
    return Linked{line.substr(1, arrow - 1), place.substr(0, place.rfind(" (0x"))};
  }
  return std::nullopt;
}

void* load(const fs::path& library) {
  void* const handle = ::dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) throw std::runtime_error(::dlerror());
  return handle;
}

}  // namespace

Libmtmd::Libmtmd(const fs::path& folder) {
  std::error_code ignored;
  for (const fs::path& path : fs::directory_iterator(folder, ignored)) {
    if (path.stem() == "libmtmd.so") file_ = fs::absolute(path);
  }
}

std::string Libmtmd::misfit_for_program(const fs::path& program) const {
  if (file_.empty()) return kAbsent;
  const std::optional<Linked> theirs = linked_libmtmd({}, program);
  if (!theirs) return "the program loads no libmtmd, which takes -DBUILD_SHARED_LIBS=ON";
  if (theirs->name != file_.filename()) {
    return fmt::format("the program loads {}, but this is {}", theirs->name,
                       file_.filename().string());
  }
  Command swapped;
  apply_to(swapped);
  if (linked_libmtmd(swapped, program).value_or(*theirs).path != file_)
    return fmt::format("the program has an RPATH, and so loads {}", theirs->path.string());
  return misfit_for_libraries(theirs->path.parent_path());
}

std::string Libmtmd::misfit_for_libraries(const fs::path& folder) const {
  if (file_.empty()) return kAbsent;
  const fs::path theirs = folder / file_.filename();
  if (!fs::exists(theirs)) {
    // A llama.cpp without a libmtmd has nothing to compare, and nothing to lose.
    if (fs::exists(folder / ("libllama.so" + file_.extension().string()))) return "";
    return fmt::format("the llama.cpp in {} is of another version than {}", folder.string(),
                       file_.filename().string());
  }
  const Output verdict = output_of([&] {
    // llama.cpp's is loaded first, so that Percepta's finds the libllama that goes with it.
    void* const their_library = load(theirs);
    if (::dlsym(their_library, "mtmd_is_percepta") != nullptr) return;
    void* const our_library = load(file_);
    const auto misfit = reinterpret_cast<const char* (*)(void*, void*)>(
        ::dlsym(our_library, "percepta_mtmd_misfit"));
    if (misfit == nullptr) throw std::runtime_error("Percepta's is from an earlier release");
    if (const std::string_view cause = misfit(our_library, their_library); !cause.empty())
      throw std::runtime_error(std::string(cause));
  });
  if (verdict.has_succeeded) return "";
  const std::vector<std::string> lines = verdict.lines();
  return fmt::format("{} is of another build ({})", theirs.string(),
                     lines.empty() ? "it crashed when it was probed" : lines.back());
}

void Libmtmd::apply_to(Command& command) const {
  command.prepend_path("LD_LIBRARY_PATH", file_.parent_path());
  command.variables["MTMD_CPP_LIB"] = file_.parent_path();
}

bool loads_libmtmd(const fs::path& program) { return linked_libmtmd({}, program).has_value(); }

}  // namespace percepta::launcher

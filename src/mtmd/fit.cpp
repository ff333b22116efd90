// Tells `percepta with` whether this library can stand in for llama.cpp's own libmtmd. An installed
// llama.cpp has no headers, so the two libraries are compared instead.
#include <dlfcn.h>
#include <fmt/format.h>
#include <link.h>

#include <algorithm>
#include <bit>
#include <set>

#include "mtmd/functions.h"

namespace percepta::mtmd {
namespace {

/// The library's functions of the C interface, from its table of dynamic symbols' names.
std::set<std::string> functions_of(void* library) {
  link_map* map = nullptr;
  dlinfo(library, RTLD_DI_LINKMAP, static_cast<void*>(&map));
  size_t size = 0;
  const char* first = nullptr;
  for (const ElfW(Dyn)* entry = map->l_ld; entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == DT_STRTAB) first = std::bit_cast<const char*>(entry->d_un.d_ptr);
    if (entry->d_tag == DT_STRSZ) size = entry->d_un.d_val;
  }
  const std::string_view names(first, size);
  std::set<std::string> functions;
  // The linker stores a name that ends another only once, so each match may start one.
  for (size_t at = names.find("mtmd_"); at != std::string_view::npos;
       at = names.find("mtmd_", at + 1)) {
    const char* const name = &names[at];
    if (dlsym(library, name) != nullptr) functions.insert(name);
  }
  return functions;
}

/// Whether their defaults are ours, field by field. A field that was added or moved shows as a
/// wrong value, or as a write past the end of our structure.
bool has_same_defaults(void* theirs) {
  struct Padded {
    mtmd_context_params params;
    std::array<char, 512> beyond;
  };
  constexpr char kUntouched = 0x5A;
  // A structure this large is returned through a pointer, into the memory that is given here.
  alignas(Padded) std::array<char, sizeof(Padded)> memory{};
  const auto get = reinterpret_cast<Padded (*)()>(dlsym(theirs, "mtmd_context_params_default"));
  std::ranges::fill(memory, kUntouched);
  asm volatile(""
               :
               : "r"(memory.data())
               : "memory");  // This keeps the compiler from dropping that.
  const auto& [params, beyond] = *new (memory.data()) Padded(get());
  const auto fields_of = [](const mtmd_context_params& of) {
    return std::tuple(of.use_gpu, of.device, of.print_timings, of.n_threads, of.image_marker,
                      of.flash_attn_type, of.warmup, of.image_min_tokens, of.image_max_tokens,
                      of.cb_eval, of.batch_max_tokens, of.progress_callback);
  };
  return fields_of(params) == fields_of(own::mtmd_context_params_default()) &&
         std::ranges::count(beyond, kUntouched) == std::ssize(beyond);
}

std::string find_misfit(void* ours, void* theirs) {
  std::set<std::string> own_functions = functions_of(ours);
  own_functions.erase("mtmd_is_percepta");
  const std::set<std::string> their_functions = functions_of(theirs);
  for (const std::string& name : their_functions) {
    if (!own_functions.contains(name)) return fmt::format("it has a new function, {}", name);
  }
  for (const std::string& name : own_functions) {
    if (!their_functions.contains(name)) return fmt::format("it lacks the function {}", name);
  }
  return has_same_defaults(theirs) ? "" : "its mtmd_context_params differ";
}

}  // namespace
}  // namespace percepta::mtmd

/// Takes the handles of this library and of llama.cpp's. Returns how theirs differs, or "".
extern "C" MTMD_API const char* percepta_mtmd_misfit(void* ours, void* theirs) {
  static const std::string misfit = percepta::mtmd::find_misfit(ours, theirs);
  return misfit.c_str();
}

#include "mtmd/versions/v0.h"

#include "mtmd/choice.h"
#include "mtmd/upstream.h"
#include "mtmd/versions/layer.h"

namespace percepta::mtmd {

bool layer::files_lift_ceilings() { return false; }
bool layer::has_custom_decoder(const mtmd_helper_init_opt& /*options*/) { return false; }

/// This version can only find out by trying.
bool layer::may_decode(std::string_view bytes, const mtmd_helper_init_opt& /*options*/) {
  return !bytes.empty();
}

std::map<ggml_backend_dev_t, size_t> own::mtmd_get_memory_usage(const char* file,
                                                                mtmd_context_params params) {
  const Choice choice = choose(file, nullptr, params);
  if (!choice.objection.empty() && upstream::absence().empty()) {
    auto usage = upstream::call<::mtmd_get_memory_usage>(file, params);
    if (!usage.empty()) return usage;
  }
  return choice.memory();
}

}  // namespace percepta::mtmd

#include "mtmd/companion.h"

#include <fmt/format.h>

#include "mtmd/report.h"

namespace percepta::mtmd {

Companion::Companion(std::string file, const llama_model* model, const mtmd_context_params& params)
    : file_(std::move(file)), model_(model), marker_(params.media_marker), params_(params) {
  params_.media_marker = marker_.c_str();
  params_.progress_callback = nullptr;
  params_.warmup = false;
}

mtmd_context* Companion::get(std::string_view need) const {
  const std::scoped_lock lock(mutex_);
  if (context_) return context_.get();
  require(upstream::absence().empty(),
          fmt::format("{}: Percepta does not support {}. llama.cpp's own libmtmd would serve it, "
                      "but {}",
                      file_, need, upstream::absence()));
  report(GGML_LOG_LEVEL_WARN, fmt::format("{}: Percepta does not support {}, so llama.cpp's own "
                                          "libmtmd loads the file too, and serves that",
                                          file_, need));
  context_.reset(upstream::call<::mtmd_init_from_file>(file_.c_str(), model_, params_));
  require(context_ != nullptr, fmt::format("{}: llama.cpp's own libmtmd cannot load it", file_));
  return context_.get();
}

}  // namespace percepta::mtmd

// A context of llama.cpp's own libmtmd on the same file as ours, for what Percepta cannot do with a
// model that it otherwise serves. It loads the weights again, so it is opened only when needed.
#pragma once

#include <mutex>
#include <string_view>

#include "mtmd/upstream.h"

namespace percepta::mtmd {

class Companion {
 public:
  static constexpr std::string_view kItsChunks = "chunks that it did not make";

  Companion(std::string file, const llama_model* model, const mtmd_context_params& params);

  /// `need` is logged, the first time: "video for this model".
  mtmd_context* get(std::string_view need) const;

 private:
  std::string file_;
  const llama_model* model_;
  std::string marker_;
  mtmd_context_params params_;
  mutable std::mutex mutex_;
  mutable upstream::Owned<mtmd_context, ::mtmd_free> context_;
};

}  // namespace percepta::mtmd

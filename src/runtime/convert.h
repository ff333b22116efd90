// Writes a model's encoder as a GGUF: a checkpoint converted, or a GGUF in another number type.
#pragma once

#include <filesystem>
#include <functional>

#include "base/log.h"
#include "families/towers.h"
#include "formats/model.h"

namespace percepta::runtime {

struct Conversion {
  int64_t bytes_before = 0;  ///< Of the same tensors in the source.
  int64_t bytes = 0;
  int64_t tensors = 0;
  int64_t narrowed = 0;    ///< Matrices in the type that was asked for.
  int64_t kept_wider = 0;  ///< Matrices that are too sensitive for it, or do not fit its blocks.
  double error = 0;        ///< Relative, over the tensors that changed.
  double worst_error = 0;  ///< Of any one tensor.
};

struct ConvertOptions {
  std::string type;  ///< In either case.
  int threads = 1;
  std::function<void(double done)> progress;
  families::BindOptions binding;
};

/// The file appears whole or not at all, and replaces nothing but another GGUF.
Conversion convert(const formats::Model& model, const std::filesystem::path& output,
                   const ConvertOptions& options);

}  // namespace percepta::runtime

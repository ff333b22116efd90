#include <filesystem>

#include "server/routes.h"

namespace percepta::server {
namespace {

std::string public_name_of(const std::string& source) {
  namespace fs = std::filesystem;
  if (std::error_code ignored; !fs::exists(source, ignored)) return source;
  const fs::path path = fs::absolute(source).lexically_normal();
  return (path.has_filename() ? path : path.parent_path()).filename().string();
}

}  // namespace

Served Served::load(const std::string& source, const Options& options,
                    std::shared_ptr<LiveIndex> index) {
  Served model{source, public_name_of(source), Encoder(source, options), {}, std::move(index)};
  if (model.encoder.info().pools != 0)
    model.vectors = model.encoder.with_named({{"pool", "true"}, {"normalize", "true"}});
  const Encoder usual = model.vectors.value_or(model.encoder);
  if (model.index) model.index->latest().check_model(usual);
  for (const auto& [name, modality] : modalities()) {
    if (usual.tower(modality) != nullptr) usual.load(modality);
  }
  return model;
}

}  // namespace percepta::server

#include "formats/model.h"

#include <utility>

#include "base/error.h"
#include "formats/gguf.h"
#include "formats/safetensors.h"

namespace percepta::formats {

namespace fs = std::filesystem;

Model::Model(std::string name, Settings settings, Tensors tensors, FileSource source,
             MetadataLimit limit)
    : name_(std::move(name)),
      settings_(std::move(settings)),
      source_(std::move(source)),
      limit_(limit),
      tensors_(std::move(tensors)) {}

Model Model::open(const fs::path& path, MetadataLimit limit) {
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) {
    const auto in_folder = [path](const std::string& name) {
      return fs::exists(path / name) ? std::optional(path / name) : std::nullopt;
    };
    return open_checkpoint(path.string(), in_folder, limit);
  }
  Gguf gguf = read_gguf(path, limit);
  return {path.string(), std::move(gguf.metadata), std::move(gguf.tensors), nullptr, limit};
}

Model Model::open_checkpoint(std::string name, FileSource source, MetadataLimit limit) {
  const auto config = source("config.json");
  if (!config) {
    fail(Fault::kModel,
         "{}: there is no config.json, so this is no checkpoint; for a GGUF, name the file itself "
         "(on the hub, owner/name:file.gguf)",
         name);
  }
  Model model(std::move(name), Settings::from_json_file(*config, limit), {}, std::move(source),
              limit);
  model.index_read_ = false;
  return model;
}

const Settings& Model::processor() const {
  if (!processor_) processor_ = read_processor();
  return *processor_;
}

Settings Model::processor(std::string_view part) const {
  if (is_gguf()) {
    const std::string key = processor_key(part);
    return settings_.has(key) ? Settings::from_json(settings_.text(key), name_) : processor();
  }
  return parts().has(part) ? parts().section(part) : processor();
}

const Settings& Model::parts() const {
  if (!parts_) parts_ = companion("processor_config.json");
  return *parts_;
}

Settings Model::read_processor() const {
  if (is_gguf()) return Settings::from_json(settings_.text(kProcessorKey, "{}"), name_);
  // The nested form is the newer one, and wins in transformers too.
  for (const char* part : {"image_processor", "feature_extractor"}) {
    if (parts().has(part)) return parts().section(part);
  }
  if (const auto path = source_("preprocessor_config.json"))
    return Settings::from_json_file(*path, limit_);
  fail(Fault::kModel,
       "{}: there is no preprocessor_config.json to say how inputs are prepared; copy it from "
       "the model's repository",
       name_);
}

Settings Model::companion(const std::string& file) const {
  const auto path = source_(file);
  return path ? Settings::from_json_file(*path, limit_) : Settings::empty(name_ + '/' + file);
}

void Model::read_index() const {
  if (std::exchange(index_read_, true)) return;
  if (const auto whole = source_("model.safetensors")) {
    tensors_ = read_safetensors(*whole, limit_);
    return;
  }
  const auto path = source_("model.safetensors.index.json");
  if (!path) {
    fail(Fault::kModel,
         "{}: there is no model.safetensors or index of shards; pickle weights (pytorch_model.bin) "
         "can run code and are not read, so save them as safetensors first",
         name_);
  }
  const Settings index = Settings::from_json_file(*path, limit_);
  const Settings shards = index.section("weight_map");
  for (const std::string& tensor : index.keys("weight_map")) {
    const std::string shard = shards.text(tensor);
    if (shard.find_first_of(std::string_view("/\0", 2)) != std::string::npos ||
        !shard.ends_with(".safetensors")) {
      shards.reject(tensor, "a shard must be a .safetensors file beside the index");
    }
    shard_of_.emplace(tensor, shard);
  }
}

void Model::read_shard(const std::string& file) const {
  const auto path = source_(file);
  if (!path) fail(Fault::kModel, "{}: the shard {} is missing; download it too", name_, file);
  for (auto& [name, tensor] : read_safetensors(*path, limit_)) {
    const auto listed = shard_of_.find(name);
    if (listed != shard_of_.end() && listed->second == file) tensors_.emplace(name, tensor);
  }
  std::erase_if(shard_of_, [&](const auto& entry) { return entry.second == file; });
}

std::vector<std::string> Model::tensor_names() const {
  read_index();
  std::vector<std::string> names;
  for (const auto& [name, tensor] : tensors_) names.push_back(name);
  for (const auto& [name, shard] : shard_of_) names.push_back(name);
  return names;
}

bool Model::has_tensor(std::string_view name) const {
  read_index();
  return tensors_.contains(name) || shard_of_.contains(name);
}

const Tensor* Model::find_tensor(std::string_view name) const {
  read_index();
  if (const auto listed = shard_of_.find(name); listed != shard_of_.end()) {
    read_shard(std::string(listed->second));
  }
  const auto found = tensors_.find(name);
  return found == tensors_.end() ? nullptr : &found->second;
}

}  // namespace percepta::formats

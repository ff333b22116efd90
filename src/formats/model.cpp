#include "formats/model.h"

#include <utility>

#include "base/error.h"
#include "formats/safetensors.h"

namespace percepta::formats {

namespace fs = std::filesystem;

namespace {

/// Part `number`, from 1, of the split that `file` belongs to.
std::shared_ptr<const File> open_part(const File& file, int number, int count,
                                      const FileSource& source) {
  const auto ending = [count](int part) {
    return fmt::format("-{:05}-of-{:05}.gguf", part, count);
  };
  std::string name = file.path().filename().string();
  constexpr size_t kNumber = 6;
  if (name.size() < ending(1).size() || !name.ends_with(ending(1).substr(kNumber))) {
    fail(Fault::kModel,
         "{}: this is one of {} parts, which are found by their names; name them NAME{} and so on",
         file.path().string(), count, ending(1));
  }
  name.replace(name.size() - ending(1).size(), std::string::npos, ending(number));
  std::shared_ptr<const File> part = source(name);
  if (!part)
    fail(Fault::kModel, "{}: its part {} is missing; download that too", file.path().string(),
         name);
  return part;
}

/// The first part has the metadata, and each has some of the tensors.
Gguf read_parts(const File& any_part, int count, const FileSource& source, MetadataLimit limit) {
  Gguf whole = read_gguf(open_part(any_part, 1, count, source), limit);
  for (int number = 2; number <= count; ++number) {
    Gguf part = read_gguf(open_part(any_part, number, count, source), limit);
    whole.tensors.merge(part.tensors);
    if (!part.tensors.empty()) {
      fail(Fault::kModel, "{}: another part holds {} too; download all the parts of one version",
           part.file->path().string(), part.tensors.begin()->first);
    }
  }
  return whole;
}

}  // namespace

std::shared_ptr<const File> open_model_file(const fs::path& path) {
  return std::make_shared<const File>(File::for_seeking(path));
}

FileSource files_in(const fs::path& folder) {
  return [folder](const std::string& name) {
    return fs::exists(folder / name) ? open_model_file(folder / name) : nullptr;
  };
}

Model::Model(std::string name, Settings settings, Tensors tensors, FileSource source,
             MetadataLimit limit, const std::optional<Settings>& processor)
    : name_(std::move(name)),
      settings_(std::move(settings)),
      logged_settings_(settings_.logged_to(log_, "config")),
      source_(std::move(source)),
      limit_(limit),
      parts_(processor ? std::optional(Settings::empty(name_)) : std::nullopt),
      processor_(processor ? std::optional(processor->logged_to(log_, "processor")) : std::nullopt),
      tensors_(std::move(tensors)) {}

Model Model::open(const fs::path& path, MetadataLimit limit) {
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) return open_checkpoint(path.string(), files_in(path), limit);
  return open_gguf(path.string(), open_model_file(path), files_in(path.parent_path()), limit);
}

Model Model::open_gguf(std::string name, const std::shared_ptr<const File>& file,
                       const FileSource& source, MetadataLimit limit) {
  Gguf gguf = read_gguf(file, limit);
  const int parts = gguf.metadata.integer("split.count", 0, Settings::kMaxCount, 1);
  if (parts > 1) gguf = read_parts(*file, parts, source, limit);
  Model model(std::move(name), gguf.metadata, gguf.tensors, nullptr, limit);
  model.gguf_ = std::move(gguf);
  return model;
}

Model Model::open_checkpoint(std::string name, FileSource source, MetadataLimit limit) {
  const auto config = source("config.json");
  Settings settings = config ? Settings::from_json_file(*config, limit) : Settings::empty(name);
  Model model(std::move(name), std::move(settings), {}, std::move(source), limit);
  model.has_config_ = config != nullptr;
  model.index_read_ = false;
  return model;
}

bool Model::has_weights() const {
  return source_("model.safetensors") != nullptr ||
         source_("model.safetensors.index.json") != nullptr;
}

const Settings& Model::processor() const {
  if (!processor_) {
    const std::optional<Settings> found = read_processor();
    lacks_processor_ = !found;
    processor_ = found.value_or(Settings::empty(name_)).logged_to(log_, "processor");
  }
  return *processor_;
}

bool Model::has_processor() const {
  processor();
  return !lacks_processor_;
}

Settings Model::processor(std::string_view part) const {
  const std::string key = processor_key(part);
  if (is_gguf() ? !settings_.has(key) : !parts().has(part)) return processor();
  const Settings own =
      is_gguf() ? Settings::from_json(settings_.text(key), name_) : parts().section(part);
  return own.logged_to(log_, part == kVideoPart ? kVideoPart : "processor");
}

std::optional<Settings> Model::video_processor() const {
  if (is_gguf() ? settings_.has(processor_key(kVideoPart)) : parts().has(kVideoPart))
    return processor(kVideoPart);
  const auto file = is_gguf() ? nullptr : source_("video_preprocessor_config.json");
  if (!file) return std::nullopt;
  return Settings::from_json_file(*file, limit_).logged_to(log_, kVideoPart);
}

const Settings& Model::parts() const {
  if (!parts_) parts_ = companion("processor_config.json");
  return *parts_;
}

std::optional<Settings> Model::read_processor() const {
  if (is_gguf()) {
    if (!settings_.has(kProcessorKey)) return std::nullopt;
    return Settings::from_json(settings_.text(kProcessorKey), name_);
  }
  // The nested form is the newer one, and wins in transformers too.
  for (const char* part : {"image_processor", "feature_extractor"}) {
    if (parts().has(part)) return parts().section(part);
  }
  const auto file = source_("preprocessor_config.json");
  return file ? std::optional(Settings::from_json_file(*file, limit_)) : std::nullopt;
}

Settings Model::companion(const std::string& file) const {
  const auto opened = source_(file);
  return opened ? Settings::from_json_file(*opened, limit_) : Settings::empty(name_ + '/' + file);
}

void Model::read_index() const {
  if (std::exchange(index_read_, true)) return;
  if (const auto whole = source_("model.safetensors")) {
    tensors_ = read_safetensors(whole, limit_);
    return;
  }
  const auto listing = source_("model.safetensors.index.json");
  if (!listing) {
    fail(Fault::kModel,
         "{}: there is no model.safetensors or index of shards; pickle weights (pytorch_model.bin) "
         "can run code and are not read, so save them as safetensors first",
         name_);
  }
  const Settings index = Settings::from_json_file(*listing, limit_);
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
  const auto opened = source_(file);
  if (!opened) fail(Fault::kModel, "{}: the shard {} is missing; download it too", name_, file);
  for (auto& [name, tensor] : read_safetensors(opened, limit_)) {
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

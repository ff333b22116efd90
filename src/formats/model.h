#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "formats/gguf.h"

namespace percepta::formats {

/// Opens one of a model's files, fetching it if need be; null if there is none.
using FileSource = std::function<std::shared_ptr<const File>(const std::string& name)>;

std::shared_ptr<const File> open_model_file(const std::filesystem::path& path);
FileSource files_in(const std::filesystem::path& folder);

/// A model's settings and tensors, from either format.
class Model {
 public:
  /// A GGUF file or a checkpoint's folder.
  static Model open(const std::filesystem::path& path, MetadataLimit limit = {});
  /// If the file is one part of a split GGUF, `source` gives the others by their names.
  static Model open_gguf(std::string name, const std::shared_ptr<const File>& file,
                         const FileSource& source, MetadataLimit limit = {});
  /// Asks `source` for a shard only once one of its tensors is looked up. A folder may lack a
  /// config.json, since other layouts do.
  static Model open_checkpoint(std::string name, FileSource source, MetadataLimit limit = {});
  /// Of tensors that are already known. Without a `source` it is a GGUF.
  Model(std::string name, Settings settings, Tensors tensors, FileSource source,
        MetadataLimit limit, const std::optional<Settings>& processor = {});

  MetadataLimit metadata_limit() const { return limit_; }
  const std::string& name() const { return name_; }
  bool is_gguf() const { return !source_; }
  bool has_config() const { return has_config_; }
  /// Whether a checkpoint has safetensors under transformers' names. Asking may download them.
  bool has_weights() const;
  /// Of a model from `open_gguf`: its header, with the tensors of all its parts.
  const Gguf& gguf() const { return gguf_.value(); }
  /// The GGUF's metadata, or config.json.
  const Settings& settings() const { return logged_settings_; }
  /// Hears of each of the model's and its processors' settings that is read.
  SettingsLog& settings_log() const { return *log_; }
  /// The settings of the checkpoint's image processor, or else of its feature extractor. A GGUF
  /// has them only if Percepta converted it, under `kProcessorKey`. Empty if there are none.
  const Settings& processor() const;
  /// Of one `part`, such as "feature_extractor", where the model keeps several. Else the above.
  Settings processor(std::string_view part) const;
  static std::string processor_key(std::string_view part) {
    return "percepta." + std::string(part);
  }
  bool has_processor() const;
  /// Nothing unless the model has settings for video apart from those for pictures.
  std::optional<Settings> video_processor() const;
  static constexpr std::string_view kVideoPart = "video_processor";
  static constexpr std::string_view kProcessorKey = "percepta.processor";

  /// Another JSON file of the checkpoint; empty if there is none.
  Settings companion(const std::string& file) const;
  /// Any other file of it; null if there is none.
  std::shared_ptr<const File> companion_file(const std::string& file) const {
    return source_(file);
  }
  const FileSource& files() const { return source_; }

  std::vector<std::string> tensor_names() const;
  bool has_tensor(std::string_view name) const;
  /// Null if there is no such tensor.
  const Tensor* find_tensor(std::string_view name) const;

 private:
  const Settings& parts() const;
  std::optional<Settings> read_processor() const;
  void read_index() const;
  void read_shard(const std::string& file) const;

  std::string name_;
  std::shared_ptr<SettingsLog> log_ = std::make_shared<SettingsLog>();
  Settings settings_;
  Settings logged_settings_;
  FileSource source_;
  MetadataLimit limit_;
  std::optional<Gguf> gguf_;
  bool has_config_ = true;
  // Filled on demand, so that nothing is downloaded for a model that is then refused.
  mutable std::optional<Settings> parts_;
  mutable std::optional<Settings> processor_;
  mutable bool lacks_processor_ = false;
  mutable bool index_read_ = true;
  mutable std::map<std::string, std::string, std::less<>> shard_of_;
  mutable Tensors tensors_;
};

}  // namespace percepta::formats

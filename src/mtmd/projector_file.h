// What llama.cpp would read in an mmproj's header.
#pragma once

#include <gguf.h>

#include <filesystem>
#include <memory>

namespace percepta::mtmd {

/// A checkpoint's folder or a hub name, which only Percepta opens, has no keys.
class ProjectorFile {
 public:
  explicit ProjectorFile(const char* path) {
    if (std::error_code error; std::filesystem::is_regular_file(path, error))
      header_.reset(gguf_init_from_file(path, {.no_alloc = true}));
  }

  bool is_gguf() const { return header_ != nullptr; }
  bool has(const char* key) const { return is_gguf() && gguf_find_key(header_.get(), key) >= 0; }
  bool affirms(const char* key) const {
    if (!has(key)) return false;
    const int64_t index = gguf_find_key(header_.get(), key);
    return gguf_get_kv_type(header_.get(), index) == GGUF_TYPE_BOOL &&
           gguf_get_val_bool(header_.get(), index);
  }

 private:
  std::unique_ptr<gguf_context, void (*)(gguf_context*)> header_{nullptr, gguf_free};
};

}  // namespace percepta::mtmd

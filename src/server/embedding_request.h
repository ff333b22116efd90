// Reads a request for embeddings, as the clients of OpenAI, Infinity, Jina and vLLM write it.
#pragma once

#include <functional>
#include <span>

#include "server/item.h"
#include "server/json_body.h"

namespace percepta::server {

/// How the reply writes a vector.
struct VectorFormat {
  enum class Type { kFloat32, kFloat16, kBfloat16 };

  bool is_base64 = false;
  Type type = Type::kFloat32;
  bool is_big_endian = false;

  std::string to_json(std::span<const float> vector) const;
};

class EmbeddingRequest {
 public:
  /// Refuses any field that would change the reply and cannot be honoured. `context_length` is the
  /// most tokens that the model reads.
  EmbeddingRequest(Json body, int context_length);

  const VectorFormat& format() const { return format_; }
  /// The options of the encoder that the request changes.
  const NamedOptions& options() const { return options_; }
  /// Decodes one item at a time, so that no more than one is held beside the body.
  void for_each_item(const std::function<void(const Item&)>& use) const;

 private:
  Item item_of_string(const Json& value, const std::string& name, Stated stated) const;
  Item item_of(const Json& value, const std::string& name) const;
  Item item_of_messages(const Json& messages) const;

  Json body_;
  Stated modality_ = Stated::kNothing;
  VectorFormat format_;
  NamedOptions options_;
};

}  // namespace percepta::server

#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

struct z_stream_s;

namespace percepta::server {

/// Decompresses a request's body as it arrives.
class Inflater {
 public:
  /// Returns null if that `Content-Encoding` means no compression, and refuses an unknown one.
  static std::unique_ptr<Inflater> for_encoding(const std::string& encoding);

  Inflater();
  Inflater(const Inflater&) = delete;
  Inflater& operator=(const Inflater&) = delete;
  ~Inflater();

  /// Gives `keep` the result in small blocks, so that it can refuse a body before that is large.
  void inflate(std::string_view bytes, const std::function<void(std::string_view)>& keep);
  /// Refuses a body that was cut short.
  void require_end() const;

 private:
  std::unique_ptr<z_stream_s> stream_;
  bool is_at_end_ = false;
};

}  // namespace percepta::server

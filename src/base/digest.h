#pragma once

#include <memory>
#include <span>
#include <string>

#include "base/content.h"
#include "base/pixels.h"

struct evp_md_ctx_st;  // NOLINT(readability-identifier-naming): OpenSSL's name.

namespace percepta {

/// A cryptographic hash, so that nobody can make one content pass for another.
class Digest {
 public:
  enum class Kind { kSha256, kSha1 };

  /// Fails in a build without OpenSSL.
  explicit Digest(Kind kind = Kind::kSha256);

  void add(std::span<const std::byte> bytes);
  void add(const File& file);
  void add(const Content& content);
  void add(ImageView pixels);
  void add_numbers(std::initializer_list<int64_t> numbers) {
    add(std::as_bytes(std::span(numbers)));
  }
  /// In lower-case hexadecimal.
  std::string finish() &&;

 private:
  std::shared_ptr<evp_md_ctx_st> context_;
};

std::string sha256_of(const Content& content);

}  // namespace percepta

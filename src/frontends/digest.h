#pragma once

#include <memory>
#include <span>
#include <string>

struct evp_md_ctx_st;  // NOLINT(readability-identifier-naming): OpenSSL's name.

namespace percepta::frontends {

/// SHA-256, so that nobody can make an input that gets another's rows from the cache.
class Digest {
 public:
  /// Fails in a build without OpenSSL.
  Digest();

  void add(std::span<const std::byte> bytes);
  void add_numbers(std::initializer_list<int64_t> numbers) {
    add(std::as_bytes(std::span(numbers)));
  }
  std::string finish() &&;

 private:
  std::shared_ptr<evp_md_ctx_st> context_;
};

}  // namespace percepta::frontends

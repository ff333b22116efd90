#include "base/digest.h"

#ifdef PERCEPTA_HAS_OPENSSL
#include <openssl/evp.h>
#endif

#include <fmt/ranges.h>

#include <vector>

#include "base/error.h"

namespace percepta {

#ifdef PERCEPTA_HAS_OPENSSL

namespace {

void require(bool has_worked) {
  if (!has_worked) fail(Fault::kInternal, "OpenSSL could not compute a digest");
}

}  // namespace

Digest::Digest(Kind kind) : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  require(context_ &&
          EVP_DigestInit_ex(context_.get(), kind == Kind::kSha1 ? EVP_sha1() : EVP_sha256(),
                            nullptr) == 1);
}

void Digest::add(std::span<const std::byte> bytes) {
  require(EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()) == 1);
}

std::string Digest::finish() && {
  std::vector<unsigned char> digest(EVP_MD_CTX_get_size(context_.get()));
  require(EVP_DigestFinal_ex(context_.get(), digest.data(), nullptr) == 1);
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

#else

Digest::Digest(Kind /*kind*/) {
  fail(Fault::kArgument,
       "this build cannot cache rows or hash files; configure it with -DPERCEPTA_IO=ON");
}
void Digest::add(std::span<const std::byte> /*bytes*/) {}
std::string Digest::finish() && { return {}; }

#endif

void Digest::add(const File& file) {
  const int64_t size = file.size();
  std::vector<std::byte> chunk(std::min<int64_t>(size, 1 << 18));
  for (int64_t done = 0; done < size; done += std::ssize(chunk)) {
    chunk.resize(std::min(std::ssize(chunk), size - done));
    file.read_at(done, std::ssize(chunk), chunk.data());
    add(chunk);
  }
}

}  // namespace percepta

#include "frontends/digest.h"

#ifdef PERCEPTA_HAS_OPENSSL
#include <openssl/evp.h>
#endif

#include "base/error.h"

namespace percepta::frontends {

#ifdef PERCEPTA_HAS_OPENSSL

namespace {

void require(bool has_worked) {
  if (!has_worked) fail(Fault::kInternal, "OpenSSL could not compute a SHA-256 digest");
}

}  // namespace

Digest::Digest() : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  require(context_ && EVP_DigestInit_ex(context_.get(), EVP_sha256(), nullptr) == 1);
}

void Digest::add(std::span<const std::byte> bytes) {
  require(EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()) == 1);
}

std::string Digest::finish() && {
  std::string digest(EVP_MD_CTX_get_size(context_.get()), '\0');
  require(EVP_DigestFinal_ex(context_.get(), reinterpret_cast<unsigned char*>(digest.data()),
                             nullptr) == 1);
  return digest;
}

#else

Digest::Digest() {
  fail(Fault::kArgument, "this build cannot cache rows; configure it with -DPERCEPTA_IO=ON");
}
void Digest::add(std::span<const std::byte> /*bytes*/) {}
std::string Digest::finish() && { return {}; }

#endif

}  // namespace percepta::frontends

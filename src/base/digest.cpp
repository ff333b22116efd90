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

namespace {

template <class Read>
void add_in_chunks(Digest& digest, int64_t size, const Read& read) {
  std::vector<std::byte> chunk(std::min<int64_t>(size, 1 << 18));
  for (int64_t done = 0; done < size; done += std::ssize(chunk)) {
    chunk.resize(std::min<int64_t>(std::ssize(chunk), size - done));
    read(done, std::ssize(chunk), chunk.data());
    digest.add(chunk);
  }
}

}  // namespace

void Digest::add(const File& file) {
  add_in_chunks(*this, file.size(), std::bind_front(&File::read_at, &file));
}

void Digest::add(ImageView pixels) {
  for (int y = 0; y < pixels.size.height; ++y)
    add(std::as_bytes(std::span(pixels.at(0, y), size_t{kRgb} * pixels.size.width)));
}

void Digest::add(const Content& content) {
  add_in_chunks(*this, content.size(), std::bind_front(&Content::read, &content));
}

std::string sha256_of(const Content& content) {
  Digest digest;
  digest.add(content);
  return std::move(digest).finish();
}

}  // namespace percepta

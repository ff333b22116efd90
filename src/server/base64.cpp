#include "server/base64.h"

#include <openssl/evp.h>

#include <climits>
#include <memory>

namespace percepta::server {
namespace {

const unsigned char* data_of(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}
unsigned char* room_in(std::string& text) { return reinterpret_cast<unsigned char*>(text.data()); }

}  // namespace

std::string to_base64(std::string_view bytes) {
  std::string text((bytes.size() + 2) / 3 * 4 + 1, '\0');
  text.resize(EVP_EncodeBlock(room_in(text), data_of(bytes), static_cast<int>(bytes.size())));
  return text;
}

std::optional<std::string> from_base64(std::string_view text) {
  // OpenSSL would take a dash for the end, and drop the rest.
  if (text.size() > INT_MAX || text.find('-') != std::string_view::npos) return std::nullopt;
  const std::unique_ptr<EVP_ENCODE_CTX, void (*)(EVP_ENCODE_CTX*)> context(EVP_ENCODE_CTX_new(),
                                                                           EVP_ENCODE_CTX_free);
  if (!context) throw std::bad_alloc();
  EVP_DecodeInit(context.get());
  std::string bytes(text.size() / 4 * 3 + 3, '\0');
  int most = 0;
  int last = 0;
  if (EVP_DecodeUpdate(context.get(), room_in(bytes), &most, data_of(text),
                       static_cast<int>(text.size())) < 0 ||
      EVP_DecodeFinal(context.get(), room_in(bytes) + most, &last) < 0)
    return std::nullopt;
  bytes.resize(most + last);
  return bytes;
}

}  // namespace percepta::server

#include "server/base64.h"

#include <openssl/evp.h>

#include <climits>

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
  const auto has_either = [&](char one, char other) {
    return text.find(one) != std::string_view::npos || text.find(other) != std::string_view::npos;
  };
  if (text.size() > INT_MAX - 3 || (has_either('+', '/') && has_either('-', '_')))
    return std::nullopt;
  // OpenSSL takes only the standard alphabet, in whole groups of four.
  std::string digits(text.substr(0, text.find_last_not_of("= \t\r\n") + 1));
  std::erase_if(digits, [](char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; });
  for (char& c : digits) c = c == '-' ? '+' : c == '_' ? '/' : c;
  if (digits.size() % 4 == 1 || digits.find('=') != std::string::npos) return std::nullopt;
  const size_t size = digits.size() * 3 / 4;
  digits.resize((digits.size() + 3) / 4 * 4, 'A');
  std::string bytes(digits.size() / 4 * 3, '\0');
  if (EVP_DecodeBlock(room_in(bytes), data_of(digits), static_cast<int>(digits.size())) !=
      std::ssize(bytes))
    return std::nullopt;
  bytes.resize(size);
  return bytes;
}

}  // namespace percepta::server

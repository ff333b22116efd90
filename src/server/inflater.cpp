#include "server/inflater.h"

#define ZLIB_CONST
#include <zlib.h>

#include <array>

#include "base/text.h"
#include "server/message.h"

namespace percepta::server {

std::unique_ptr<Inflater> Inflater::for_encoding(const std::string& encoding) {
  const std::string name = lower_case(std::string(trimmed(encoding)));
  if (name.empty() || name == "identity") return nullptr;
  if (name == "gzip" || name == "x-gzip" || name == "deflate") return std::make_unique<Inflater>();
  throw Refusal(kUnsupportedType, "the Content-Encoding must be gzip or deflate, or be left out");
}

Inflater::Inflater() : stream_(std::make_unique<z_stream>()) {
  constexpr int kEitherHeader = 32;  // zlib then takes gzip's header as well as its own.
  if (inflateInit2(stream_.get(), MAX_WBITS + kEitherHeader) != Z_OK) throw std::bad_alloc();
}

Inflater::~Inflater() { inflateEnd(stream_.get()); }

void Inflater::inflate(std::string_view bytes, const std::function<void(std::string_view)>& keep) {
  std::array<char, 1U << 14U> block{};
  stream_->next_in = reinterpret_cast<const Bytef*>(bytes.data());
  stream_->avail_in = bytes.size();
  while (stream_->avail_in > 0 || (stream_->avail_out == 0 && !is_at_end_)) {
    if (is_at_end_) inflateReset(stream_.get());  // A gzip file may have several members.
    stream_->next_out = reinterpret_cast<Bytef*>(block.data());
    stream_->avail_out = block.size();
    const int result = ::inflate(stream_.get(), Z_NO_FLUSH);
    if (result == Z_MEM_ERROR) throw std::bad_alloc();
    if (result != Z_OK && result != Z_STREAM_END && result != Z_BUF_ERROR)
      throw Refusal(kBadRequest, "the body is not compressed as its Content-Encoding says");
    is_at_end_ = result == Z_STREAM_END;
    keep({block.data(), block.size() - stream_->avail_out});
  }
}

void Inflater::require_end() const {
  if (!is_at_end_) throw Refusal(kBadRequest, "the compressed body is truncated");
}

}  // namespace percepta::server

#include "server/inputs.h"

#include <algorithm>

namespace percepta::server {

Json parse_counted(const Request& request, const Batch& batch) {
  // The batch has counted the body and one copy of it.
  Admission::Claim parsing(batch.claim().get());
  parsing.add({.bytes = (kParsingBytesPerByte - 1) * static_cast<double>(request.body.size())});
  request.require_client();
  return parse_body(request.body);
}

const percepta_plan_info& Inputs::add(const Item& item) {
  // Tokenizing a mebibyte takes up to about a second, and SentencePiece holds 250 times its input.
  constexpr double kFlopsPerTextByte = 1e5;
  constexpr double kBytesPerTextByte = 256;
  constexpr double kMostTokenizingBytes = 64 << 20;
  const auto size = static_cast<double>(item.content.size());
  Admission::Claim reading(batch_.claim().get());
  if (item.is_file) {
    reading.add({.bytes = 2 * size});  // The item holds the file, and planning copies it.
    batch_.add_file(item.name, encoder_, item.content);
  } else {
    reading.add({.preparing_flops = kFlopsPerTextByte * size,
                 .bytes = size + std::min(kBytesPerTextByte * size, kMostTokenizingBytes)});
    batch_.add_text(item.name, encoder_, item.content);
  }
  return batch_.plans().back().info();
}

const percepta_plan_info& Inputs::add_text_or_picture(const Item& item) {
  const percepta_plan_info& info = add(item);
  if (item.is_file && info.modality != PERCEPTA_PICTURE)
    refuse(item.name, "this is not an image; send video and audio to /v1/rows");
  if (info.page_count > 1)
    refuse(item.name, "this document has an embedding for each of its pages; send it to /v1/rows");
  return info;
}

}  // namespace percepta::server

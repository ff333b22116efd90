#include "server/inputs.h"

#include <algorithm>

namespace percepta::server {

Json parse_counted(const Request& request, const Batch& batch) {
  // The batch has counted the body and one copy of it.
  Admission::Claim parsing(static_cast<const Admission::Claim*>(batch.claim().get()));
  parsing.add({.bytes = (kParsingBytesPerByte - 1) * static_cast<double>(request.body.size())});
  request.require_client();
  return parse_body(request.body);
}

const percepta_plan_info& Inputs::add(const Item& item) {
  // These figures are those of the slowest tokenizer, on the text that is worst for it.
  constexpr double kFlopsPerTextByte = 1e5;
  constexpr double kBytesPerTextByte = 256;
  constexpr double kMostTokenizingBytes = 64 << 20;
  const auto size = static_cast<double>(item.content.size());
  Admission::Claim reading(static_cast<const Admission::Claim*>(batch_.claim().get()));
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
  // The header shows a clip or a recording at once, which planning would first read through.
  if (item.is_file && identify(item.content).value_or(PERCEPTA_PICTURE) != PERCEPTA_PICTURE)
    refuse(item.name, "this is sound or video, and no picture; send it to /v1/rows");
  const percepta_plan_info& info = add(item);
  if (item.is_file && (info.modality != PERCEPTA_PICTURE || info.page_count > 1))
    refuse(item.name, "it has a vector for each of its pages or frames; send it to /v1/rows");
  return info;
}

}  // namespace percepta::server

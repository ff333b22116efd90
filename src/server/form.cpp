#include "server/form.h"

#include <microhttpd.h>

namespace percepta::server {
namespace {

/// Adds a stretch of a field's value. A field that comes twice starts again at 0, and is refused.
MHD_Result add_to_form(void* form, MHD_ValueKind /*kind*/, const char* name,
                       const char* /*file_name*/, const char* /*type*/, const char* /*encoding*/,
                       const char* bytes, uint64_t offset, size_t count) noexcept try {
  constexpr size_t kMostFields = 16;
  Fields& fields = *static_cast<Fields*>(form);
  std::string& value = fields[name != nullptr ? name : ""];
  if (offset != value.size() || fields.size() > kMostFields) return MHD_NO;
  if (count > 0) value.append(bytes, count);
  return MHD_YES;
} catch (...) {
  return MHD_NO;
}

}  // namespace

Fields parse_form(MHD_Connection* connection, std::string_view body) {
  constexpr size_t kBufferBytes = 4096;
  Fields fields;
  MHD_PostProcessor* const parser =
      MHD_create_post_processor(connection, kBufferBytes, add_to_form, &fields);
  if (parser == nullptr)
    throw Refusal(kUnprocessable, "the body must be a form, as multipart/form-data");
  const bool is_valid = MHD_post_process(parser, body.data(), body.size()) == MHD_YES;
  if (MHD_destroy_post_processor(parser) == MHD_YES && is_valid) return fields;
  throw Refusal(kUnprocessable, "the form is damaged or truncated, or has a field twice");
}

}  // namespace percepta::server

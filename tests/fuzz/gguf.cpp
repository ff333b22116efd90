// An input is a GGUF file.
#include "formats/gguf.h"

#include "formats/gguf_writer.h"
#include "harness.h"

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace percepta;  // NOLINT(google-build-using-namespace)
  return fuzz::tolerating_refusals([&] {
    const formats::Gguf gguf = formats::read_gguf(fuzz::put_header(data, size), {});
    fuzz::read_ends(gguf.tensors);
    gguf.metadata.to_json();
    const formats::GgufKeys copied(gguf);
  });
}

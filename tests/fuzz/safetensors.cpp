// An input is a safetensors file.
#include "formats/safetensors.h"

#include "formats/model.h"
#include "harness.h"

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace percepta;  // NOLINT(google-build-using-namespace)
  return fuzz::tolerating_refusals([&] {
    std::string bytes(reinterpret_cast<const char*>(data), size);
    // JSON that stands alone is given its length, which few mutations would keep right.
    if (bytes.starts_with('{')) bytes.insert(0, reinterpret_cast<const char*>(&size), sizeof size);
    fuzz::read_ends(formats::read_safetensors(
        formats::open_model_file(
            fuzz::put_header(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size())),
        {}));
  });
}

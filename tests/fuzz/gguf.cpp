// An input is a GGUF file.
#include "formats/gguf.h"

#include "families/importers/ollama.h"
#include "formats/gguf_writer.h"
#include "harness.h"

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace percepta;  // NOLINT(google-build-using-namespace)
  return fuzz::tolerating_refusals([&] {
    const formats::Gguf gguf =
        formats::read_gguf(formats::open_model_file(fuzz::put_header(data, size)), {});
    fuzz::read_ends(gguf.tensors);
    gguf.metadata.to_json();
    const formats::GgufKeys copied(gguf);
    const auto nothing = [](const std::string& /*name*/) { return nullptr; };
    families::from_ollama(formats::Model::open_gguf("fuzzed", gguf.file, nothing));
  });
}

// An input is a checkpoint's JSON files, with a zero byte between them. Its shards are missing.
#include "families/towers.h"
#include "harness.h"

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace percepta;  // NOLINT(google-build-using-namespace)
  std::string_view rest(reinterpret_cast<const char*>(data), size);
  for (const char* name : {"config.json", "preprocessor_config.json", "processor_config.json",
                           "model.safetensors.index.json", "tokenizer_config.json"}) {
    const std::string_view text = rest.substr(0, rest.find('\0'));
    rest.remove_prefix(std::min(text.size() + 1, rest.size()));
    if (text.empty()) {
      std::filesystem::remove(fuzz::scratch() / name);
    } else {
      fuzz::put(name, text);
    }
  }
  return fuzz::tolerating_refusals([] {
    const formats::Model model = formats::Model::open(fuzz::scratch());
    model.settings().to_json();
    families::bind_towers(model);
  });
}

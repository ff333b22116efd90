// An input chooses a fixture, options, the size of a picture or a recording, and then mutations.
#include "mutant.h"
#include "runtime/encoder.h"
#include "runtime/rewrite.h"

namespace percepta::fuzz {
namespace {

using runtime::Modality;

const std::set<fs::path>& fixtures() {
  static const std::set<fs::path> kPaths = [] {
    std::set<fs::path> paths;
    for (const auto& entry : fs::recursive_directory_iterator(ROOT "/tests/fixtures")) {
      const fs::path name = entry.path().filename();
      if (name == "mmproj.gguf" || name == "hf") paths.insert(entry.path());
    }
    return paths;
  }();
  return kPaths;
}

runtime::Options options_of(FuzzedDataProvider& bytes) {
  runtime::Options options{.max_rows = 1 << 14};
  const auto precision = bytes.PickValueInArray(graph::kPrecisions).precision;
  if (precision != backends::Precision::kF32) options.precision = precision;
  const int size = bytes.ConsumeIntegral<uint8_t>();
  const int tokens = size < 200 ? 1 + size : 1 << std::min((size - 200) / 2, 20);
  const int choice = bytes.ConsumeIntegralInRange(0, 5);
  if (choice == 1) options.choices.max_tokens = families::Choice<int>(tokens);
  if (choice == 2) options.choices.min_tokens = families::Choice<int>(tokens);
  if (choice == 3) options.choices.pool = families::Choice<bool>(true);
  return options;
}

/// Anything is planned, but only what is quick is also encoded.
void encode(const runtime::Encoder& encoder, Size size, double most_flops) {
  constexpr int64_t kMostBytes = 48 << 20;
  static const std::vector<uint8_t> kPixels(kMostBytes, 90);
  static const std::vector<float> kSamples(kMostBytes / sizeof(float), 0.1F);
  const bool hears = encoder.tower(Modality::kSound).family != nullptr;
  const runtime::Plan plan =
      hears ? encoder.plan_sound(size.area() % (int64_t{1} << 28)) : encoder.plan_picture(size);
  const families::Traits traits = encoder.tower(plan.modality).family->traits();
  runtime::positions_of(plan.layout, traits.positions);
  const runtime::Cost cost = encoder.cost_of(plan);
  const int64_t values = plan.layout.rows() * traits.width;
  const int64_t bytes = cost.working_bytes + 16 * size.area() + 4 * values;
  const double flops = cost.flops + 50.0 * static_cast<double>(bytes);  // Preparing counts too.
  if (encoder.device().name == "reference") most_flops = 1e7;           // It is far slower.
  if (flops > most_flops || bytes > kMostBytes) return;

  std::vector<float> rows(values);
  const auto prepare = [&](int threads) {
    if (hears) return encoder.listen(plan, std::span(kSamples).first(size.area()), threads);
    return plan.recipe->run(ImageView{kPixels.data(), size, int64_t{size.width} * kRgb}, threads);
  };
  encoder.encode(std::array{runtime::Job{&plan, "input", prepare, rows.data()}}, {});
}

void run(FuzzedDataProvider& bytes) {
  static std::map<fs::path, Mutant> originals;
  const fs::path& fixture = pick(bytes, fixtures());
  Mutant mutant = originals.try_emplace(fixture, fixture).first->second;
  const runtime::Options options = options_of(bytes);
  const auto side = [&] {
    const int bits = bytes.ConsumeIntegralInRange(0, 67);
    return bytes.ConsumeIntegralInRange(1, 1 << (bits < 40 ? 7 : bits - 39));
  };
  const Size size{side(), side()};
  const int action = bytes.ConsumeIntegralInRange(0, 31);
  for (int left = 6; left > 0 && bytes.remaining_bytes() > 0; --left) mutant.mutate(bytes);

  if (action < 31) return encode({mutant.model(), options}, size, action == 0 ? 2e9 : 5e7);
  // A GGUF would be read from its file again, without the mutations.
  if (fixture.extension() == ".gguf") return;
  runtime::rewrite(mutant.model(), scratch() / "converted.gguf",
                   {"q8_0", 1, options.log, [](double /*done*/) {}});
}

}  // namespace
}  // namespace percepta::fuzz

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  FuzzedDataProvider bytes(data, size);
  return percepta::fuzz::tolerating_refusals([&] { percepta::fuzz::run(bytes); });
}

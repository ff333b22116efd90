// An input chooses a fixture, options, the size of a picture or a recording, and then mutations.
#include "frontends/picture.h"
#include "frontends/sound.h"
#include "mutant.h"
#include "runtime/convert.h"

namespace percepta::fuzz {
namespace {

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
  return options;
}

runtime::InputOptions input_options_of(FuzzedDataProvider& bytes) {
  runtime::InputOptions of_input;
  const int size = bytes.ConsumeIntegral<uint8_t>();
  const int tokens = size < 200 ? 1 + size : 1 << std::min((size - 200) / 2, 20);
  const int choice = bytes.ConsumeIntegralInRange(0, 5);
  if (choice == 1) of_input.max_tokens = tokens;
  if (choice == 2) of_input.min_tokens = tokens;
  of_input.pool = choice == 3;
  return of_input;
}

/// Anything is planned, but only what is quick is also encoded.
void encode(const runtime::Encoder& encoder, const runtime::InputOptions& of_input, Size size,
            double most_flops) {
  constexpr int64_t kMostBytes = 48 << 20;
  static const std::vector<uint8_t> kPixels(kMostBytes, 90);
  static const std::vector<float> kSamples(kMostBytes / sizeof(float), 0.1F);
  encoder.check(of_input);
  const frontends::InputLimits limits{.max_seconds = 1e6};
  const std::string name = "input";
  const bool is_sound = find_tower(encoder, *frontends::front_end_of(PERCEPTA_SOUND)) != nullptr;
  const auto plan_input = [&](bool has_content) {
    const frontends::PlanContext context{encoder, of_input, limits, name};
    if (is_sound) {
      return plan_samples(context, has_content ? kSamples.data() : nullptr,
                          size.area() % (int64_t{1} << 28), media::kMelSampleRate);
    }
    return plan_pixels(context,
                       {has_content ? kPixels.data() : nullptr, size, int64_t{size.width} * kRgb});
  };
  const auto sized = plan_input(false);
  const runtime::Plan& plan = sized->plan();
  plan.layout.positions(plan.network->traits().positions);
  percepta_plan_info info{};
  sized->describe(info);
  const int64_t bytes =
      plan.cost.working_bytes + info.working_bytes + 16 * size.area() + 4 * plan.floats();
  const double flops =
      plan.cost.flops + 50.0 * static_cast<double>(bytes);     // Preparing counts too.
  if (encoder.device().name == "reference") most_flops = 1e7;  // It is far slower.
  if (flops > most_flops || bytes > kMostBytes) return;

  std::vector<float> rows(plan.floats());
  const auto input = plan_input(true);
  const auto prepare = [&](int threads, const std::atomic<bool>& is_cancelled) {
    return input->prepare(threads, is_cancelled);
  };
  const auto tickets = encoder.scheduler().submit(
      {{.plan = &plan, .name = name, .prepare = prepare, .rows = rows.data()}});
  tickets.front().wait();
  tickets.front().require_success();
}

void run(FuzzedDataProvider& bytes) {
  static std::map<fs::path, Mutant> originals;
  const fs::path& fixture = pick(bytes, fixtures());
  Mutant mutant = originals.try_emplace(fixture, fixture).first->second;
  const runtime::Options options = options_of(bytes);
  const runtime::InputOptions of_input = input_options_of(bytes);
  const auto side = [&] {
    const int bits = bytes.ConsumeIntegralInRange(0, 67);
    return bytes.ConsumeIntegralInRange(1, 1 << (bits < 40 ? 7 : bits - 39));
  };
  const Size size{side(), side()};
  const int action = bytes.ConsumeIntegralInRange(0, 31);
  for (int left = 6; left > 0 && bytes.remaining_bytes() > 0; --left) mutant.mutate(bytes);

  if (action < 31)
    return encode({mutant.model(), options}, of_input, size, action == 0 ? 2e9 : 5e7);
  // A GGUF would be read from its file again, without the mutations.
  if (fixture.extension() == ".gguf") return;
  runtime::convert(mutant.model(), scratch() / "converted.gguf",
                   {"q8_0", 1, [](double /*done*/) {}, options.binding()});
}

}  // namespace
}  // namespace percepta::fuzz

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  FuzzedDataProvider bytes(data, size);
  return percepta::fuzz::tolerating_refusals([&] { percepta::fuzz::run(bytes); });
}

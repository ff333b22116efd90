// Opening and describing encoders.
#include "api/guard.h"
#include "api/handles.h"
#include "api/locate.h"
#include "base/parallel.h"

namespace percepta::api {
namespace {

using backends::Precision;
using runtime::Modality;

/// Nothing for zero, which asks for the default.
template <class T>
std::optional<T> given(T value, std::string_view name, std::type_identity_t<T> highest) {
  if (!(value >= 0 && value <= highest))
    fail(Fault::kArgument, "{} is {}, but must be between 0 and {}", name, value, highest);
  return value > 0 ? std::optional(value) : std::nullopt;
}

std::optional<Precision> precision_of(percepta_precision precision) {
  constexpr std::array kPrecisions{Precision::kF32, Precision::kBf16, Precision::kInt8};
  const std::optional<int> index = given<int>(precision, "precision", kPrecisions.size());
  return index ? std::optional(kPrecisions[*index - 1]) : std::nullopt;
}

runtime::Options runtime_options_of(const percepta_options& options) {
  constexpr int kMostTokens = 1 << 20;
  runtime::Options result{.precision = precision_of(options.precision)};
  if (options.device != nullptr) result.device = options.device;
  result.threads = given(options.threads, "threads", 1024).value_or(default_thread_count());
  if (options.max_tokens > 0 && options.min_tokens > options.max_tokens) {
    fail(Fault::kArgument, "min_tokens, {}, is above max_tokens, {}", options.min_tokens,
         options.max_tokens);
  }
  result.choices = {families::Choice(given(options.min_tokens, "min_tokens", kMostTokens)),
                    families::Choice(given(options.max_tokens, "max_tokens", kMostTokens)),
                    families::Choice(options.pool != 0 ? std::optional(true) : std::nullopt)};
  result.memory_budget = given(options.memory_budget, "memory_budget", int64_t{1} << 50)
                             .value_or(result.memory_budget);
  result.max_rows = given(options.max_rows, "max_rows", int64_t{1} << 30).value_or(result.max_rows);
  if (options.log != nullptr) {
    result.log = [log = options.log, user = options.user](LogLevel level,
                                                          const std::string& message) {
      log(level == LogLevel::kInfo ? PERCEPTA_INFO : PERCEPTA_WARNING, message.c_str(), user);
    };
  }
  return result;
}

Intake intake_of(const percepta_options& options) {
  Intake intake;
  intake.max_pixels =
      given(options.max_pixels, "max_pixels", media::kMaxPixels).value_or(intake.max_pixels);
  intake.max_seconds = given(options.max_seconds, "max_seconds", 1e6).value_or(intake.max_seconds);
  if (options.background != nullptr)
    std::copy_n(options.background, kRgb, intake.background.begin());
  return intake;
}

}  // namespace

OpenEncoder::OpenEncoder(const formats::Model& model, runtime::Options options,
                         const Intake& intake)
    : encoder_(model, std::move(options)),
      intake_(intake),
      kernels_(encoder_.device().backend->kernels()) {
  info_ = {.picture = describe(Modality::kPicture),
           .sound = describe(Modality::kSound),
           .precision = static_cast<percepta_precision>(
               PERCEPTA_PRECISION_F32 + static_cast<int>(encoder_.device().backend->precision())),
           .device = encoder_.device().name.c_str(),
           .kernels = kernels_.c_str(),
           .threads = encoder_.options().threads};
}

const percepta_tower_info* OpenEncoder::describe(Modality modality) {
  const families::Tower& tower = encoder_.tower(modality);
  if (!tower.family) return nullptr;
  const families::Traits traits = tower.family->traits();
  Description& description = towers_[static_cast<int>(modality)];
  description.family = tower.name;
  description.placeholder = traits.placeholder;
  description.info = {
      .family = description.family.c_str(),
      .parameters = tower.parameters,
      .weight_bytes = tower.parameters * bytes_of(encoder_.device().backend->precision()),
      .width = traits.width,
      .placeholder = description.placeholder.c_str(),
      .positions = static_cast<percepta_positions>(traits.positions),
      .non_causal = traits.non_causal ? 1 : 0,
      .cross_attention = traits.cross_attention ? 1 : 0,
      .deepstack = traits.deepstack};
  return &description.info;
}

}  // namespace percepta::api

using namespace percepta;       // NOLINT(google-build-using-namespace)
using namespace percepta::api;  // NOLINT(google-build-using-namespace)

const char* percepta_version() { return PERCEPTA_VERSION; }

const char* percepta_family(size_t index, percepta_modality* modality) {
  if (index >= families::registry().size()) return nullptr;
  const families::Entry& entry = *families::registry()[index];
  if (modality != nullptr) *modality = static_cast<percepta_modality>(entry.modality);
  return entry.name;
}

percepta_status percepta_open(const char* model, const percepta_options* options,
                              percepta_encoder** encoder) {
  return guarded([&] {
    *required(encoder, "encoder") = nullptr;
    const percepta_options chosen = current_version_of(options);
    const runtime::Options of_runtime = runtime_options_of(chosen);
    const Intake intake = intake_of(chosen);
    const auto observer = [&](const std::string& file, int64_t done, int64_t total) {
      if (chosen.download != nullptr &&
          chosen.download(file.c_str(), done, total, chosen.user) != 0) {
        fail(Fault::kCancelled, "{}: the download was cancelled; it will resume where it stopped",
             model);
      }
    };
    with_model(
        required(model, "model"), observer, of_runtime.log, [&](const formats::Model& opened) {
          *encoder =
              new percepta_encoder{std::make_shared<OpenEncoder>(opened, of_runtime, intake)};
        });
  });
}

void percepta_close(percepta_encoder* encoder) { delete encoder; }

percepta_status percepta_load(const percepta_encoder* encoder, percepta_modality modality) {
  return guarded([&] {
    required(encoder, "encoder")
        ->open->encoder()
        .load(modality == PERCEPTA_SOUND ? runtime::Modality::kSound : runtime::Modality::kPicture);
  });
}

const percepta_encoder_info* percepta_describe(const percepta_encoder* encoder) {
  return encoder != nullptr ? &encoder->open->info() : nullptr;
}

percepta_status percepta_measure_peak(const percepta_encoder* encoder, double* flops) {
  return guarded([&] {
    *required(flops, "flops") =
        required(encoder, "encoder")->open->encoder().device().backend->measure_peak();
  });
}

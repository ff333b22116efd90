// Holds the rows of a device or a precision against those of the CPU in f32.
#include <fmt/format.h>

#include <cmath>
#include <filesystem>
#include <fstream>
#include <numbers>
#include <sstream>

#include "cli/describe.h"

namespace percepta::cli {
namespace {

constexpr int kPictureWidth = 448;
constexpr int kPictureHeight = 336;

/// Rings and checks over gradients. Flat areas or noise would say little about photos.
std::vector<uint8_t> made_up_picture() {
  std::vector<uint8_t> pixels;
  for (int y = 0; y < kPictureHeight; ++y) {
    for (int x = 0; x < kPictureWidth; ++x) {
      const double ring = std::sin(std::pow(std::hypot(x - 150, y - 140), 1.5) / 60);
      const int check = (x / 37 + y / 29) % 2;
      for (const double value : {40 + x / 3.0 + 35 * ring, 50 + y / 3.0 + 60 * check,
                                 150 - x / 6.0 + 30 * ring + 50 * check})
        pixels.push_back(static_cast<uint8_t>(value));
    }
  }
  return pixels;
}

/// Five seconds of a voice-like tone, whose pitch glides and whose loudness comes in syllables.
std::vector<float> made_up_sound() {
  constexpr double kTurn = 2 * std::numbers::pi;
  std::vector<float> samples(size_t{5} * PERCEPTA_SAMPLE_RATE);
  for (size_t i = 0; i < samples.size(); ++i) {
    const double time = static_cast<double>(i) / PERCEPTA_SAMPLE_RATE;
    const double phase = kTurn * 150 * time + 30 * std::sin(kTurn * time);
    double value = 0;
    for (int harmonic = 1; harmonic <= 30; ++harmonic)
      value += std::sin(harmonic * phase) / harmonic;
    samples[i] = static_cast<float>(value * (0.11 + 0.1 * std::sin(kTurn * 3 * time)));
  }
  return samples;
}

struct Difference {
  double error = 0;  ///< Relative to the length of all the rows.
  double mean_cosine = 0;
  double worst_cosine = 1;
};

Difference difference_of(const Rows& rows, const Rows& wanted) {
  Difference difference;
  double all_squares = 0;
  for (int64_t row = 0; row < rows.count; ++row) {
    double product = 0;
    double squares = 0;
    double wanted_squares = 0;
    for (int64_t column = 0; column < rows.width; ++column) {
      const double value = rows[row][column];
      const double right = wanted[row][column];
      product += value * right;
      squares += value * value;
      wanted_squares += right * right;
      difference.error += (value - right) * (value - right);
    }
    all_squares += wanted_squares;
    // A row of zeros, such as padding, agrees only with another.
    const double lengths = std::sqrt(squares * wanted_squares);
    const double cosine = lengths > 0 ? product / lengths : squares == wanted_squares ? 1 : 0;
    difference.mean_cosine += cosine / static_cast<double>(rows.count);
    difference.worst_cosine = std::min(difference.worst_cosine, cosine);
  }
  if (difference.error > 0) difference.error = std::sqrt(difference.error / all_squares);
  return difference;
}

/// The most error that rounding explains. A faulty kernel or driver gives several times more.
double tolerance_of(const percepta_encoder_info& info) {
  const std::string_view device = info.device;
  // ggml's GPUs may round the operands of f32 products to f16.
  const bool has_true_f32 =
      device.ends_with("cpu") || device.starts_with("cuda") || device == "reference";
  if (info.precision == PERCEPTA_PRECISION_F32 && has_true_f32) return 2e-4;
  if (info.precision == PERCEPTA_PRECISION_INT16) return 0.01;
  return info.precision == PERCEPTA_PRECISION_INT8 ? 0.15 : 0.05;
}

Encoder open_baseline(Arguments arguments) {
  arguments.options.device = devices().front().name;
  arguments.options.precision = PERCEPTA_PRECISION_F32;
  return Encoder(arguments.model, arguments.options);  // The other has given the warnings.
}

using Planner = std::function<Plan(const Encoder&)>;

/// A pipe can be read only once, and so is held.
Planner planner_of(const std::string& input) {
  std::error_code ignored;
  if (input != "-" && !std::filesystem::is_fifo(input, ignored))
    return [=](const Encoder& encoder) { return encoder.plan_file(input); };
  std::ostringstream bytes;
  bytes << std::ifstream(input == "-" ? "/dev/stdin" : input, std::ios::binary).rdbuf();
  return
      [held = std::move(bytes).str()](const Encoder& encoder) { return encoder.plan_bytes(held); };
}

}  // namespace

int check_rows(const Arguments& arguments) {
  const Encoder encoder = open_encoder(arguments);
  const Encoder baseline = open_baseline(arguments);
  const double tolerance = tolerance_of(encoder.info());
  bool all_pass = true;
  const auto compare = [&](const std::string& input, const Planner& planner) {
    const Plan plan = planner(encoder);
    const Rows rows = plan.encode(with_progress("encoding"));
    const Rows wanted = planner(baseline).encode(with_progress("encoding in f32"));
    clear_progress();
    const auto [error, mean_cosine, worst_cosine] = difference_of(rows, wanted);
    const bool passes = error <= tolerance;
    all_pass &= passes;
    Json result{{"input", input},
                {"family", plan.info().tower->family},
                {"rows", rows.count},
                {"error", error},
                {"tolerance", tolerance},
                {"mean_cosine", mean_cosine},
                {"worst_cosine", worst_cosine},
                {"passed", passes}};
    result.update(engine_json(encoder));
    if (arguments.json) return print_json(result);
    fmt::print("{}, {}, on {}\n", plan.info().tower->family, engine_text(encoder),
               printable(input));
    fmt::print(
        "error {:.1e} against f32 on {}; a row's cosine is {:.6f} on average, {:.6f} at worst\n",
        error, baseline.info().device, mean_cosine, worst_cosine);
    fmt::print("{} {:g}{}\n", passes ? "passed: the error is within" : "FAILED: the error is over",
               tolerance, passes ? "" : "; use another device or precision for this model");
  };

  for (const std::string& input : arguments.inputs) compare(input, planner_of(input));
  if (arguments.inputs.empty() && encoder.tower(PERCEPTA_PICTURE) != nullptr) {
    const std::vector<uint8_t> pixels = made_up_picture();
    compare("a synthetic image", [&](const Encoder& any) {
      return any.plan_pixels(pixels.data(), kPictureWidth, kPictureHeight);
    });
  }
  if (arguments.inputs.empty() && encoder.tower(PERCEPTA_SOUND) != nullptr) {
    const std::vector<float> samples = made_up_sound();
    compare("synthetic audio", [&](const Encoder& any) {
      return any.plan_samples(samples.data(), std::ssize(samples), PERCEPTA_SAMPLE_RATE);
    });
  }
  if (arguments.inputs.empty() && encoder.tower(PERCEPTA_TEXT) != nullptr) {
    compare("a sample text",
            [](const Encoder& any) { return any.plan_text("a red kite over the sea"); });
  }
  return all_pass ? 0 : 1;
}

}  // namespace percepta::cli

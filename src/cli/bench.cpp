#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/stopwatch.h"
#include "cli/describe.h"
#include "cli/output.h"
#include "os/os.h"

namespace percepta::cli {
namespace {

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

double peak_rss_mb() { return static_cast<double>(os::peak_resident_bytes()) / 1e6; }

/// Time by kind of step. Products of different sizes are different kinds.
class Profile {
 public:
  void add(std::string_view step, double flops, double milliseconds) {
    Total& total = totals_[{std::string(step), flops}];
    ++total.calls;
    total.milliseconds += milliseconds;
  }

  /// For one run, the slowest first.
  Json json(int runs) const {
    std::vector<Json> steps;
    for (const auto& [kind, total] : totals_) {
      const auto& [step, flops] = kind;
      steps.push_back({{"step", step},
                       {"gflop", flops / 1e9},
                       {"calls", total.calls / runs},
                       {"ms", total.milliseconds / runs},
                       {"tflops", flops * total.calls / total.milliseconds / 1e9}});
    }
    std::ranges::sort(steps, [](const Json& a, const Json& b) { return a["ms"] > b["ms"]; });
    return steps;
  }

 private:
  struct Total {
    int calls = 0;
    double milliseconds = 0;
  };
  std::map<std::pair<std::string, double>, Total> totals_;
};

void print_profile(const Json& result) {
  const double peak = result["peak_tflops"];
  fmt::print("\n{:<10} {:>6} {:>11} {:>10} {:>8} {:>8}\n", "step", "calls", "GFLOP each", "ms",
             "TFLOP/s", "of peak");
  for (const Json& step : result["profile"]) {
    const double rate = step["tflops"];
    fmt::print("{:<10} {:>6} {:>11.3f} {:>10.1f}{}\n", step["step"].get<std::string>(),
               step["calls"].get<int>(), step["gflop"].get<double>(), step["ms"].get<double>(),
               rate > 0 ? fmt::format(" {:>8.3f} {:>7.0f}%", rate, 100 * rate / peak) : "");
  }
  fmt::print("measured peak {:.3f} TFLOP/s, of which the whole encode reaches {:.0f}%\n", peak,
             100 * result["tflops"].get<double>() / peak);
}

void print_times(const Json& result, const Encoder& encoder, const Plan& plan) {
  const auto number = [&](const char* key) { return result[key].get<double>(); };
  fmt::print("{}, {}\n{} of {} from {}\n", plan.info().tower->family, engine_text(encoder),
             counted(plan.info().rows, "row"), plan.info().width, input_text(plan));
  fmt::print(
      "load {:.0f} ms, prepare {:.1f} ms, encode {:.1f} ms (median of {:.0f}), {:.3f} TFLOP/s, "
      "peak memory {:.0f} MB\n",
      number("load_ms"), number("prepare_ms"), number("encode_ms"), number("runs"),
      number("tflops"), number("peak_rss_mb"));
  if (result.contains("profile")) print_profile(result);
}

}  // namespace

int bench(const Arguments& arguments) {
  const std::string& input = arguments.inputs[0];
  protect_sources(arguments);
  check_lone_output(arguments);
  const Stopwatch opening;
  const Encoder encoder = open_encoder(arguments);
  double load_ms = opening.milliseconds();
  const Plan first = plan_input(encoder, input);
  const Stopwatch loading;
  encoder.load(first.info().modality);
  load_ms += loading.milliseconds();
  Rows rows{first.info().rows, first.info().width, std::vector<float>(first.size())};
  // The copies in a batch have the same rows, and so share one buffer.
  const auto on_device = arguments.on_device ? encoder.allocate(first.size()) : nullptr;
  const std::vector buffers(arguments.batch, on_device ? on_device->data : rows.values.data());
  const std::vector capacities(arguments.batch, first.size());
  for (int run = 0; run < arguments.warm_ups; ++run)
    Plan::encode_batch(std::vector(arguments.batch, first), buffers, capacities);

  std::vector<double> prepare_ms;
  std::vector<double> encode_ms;
  std::vector<double> peaks;
  Profile profile;
  for (int run = 0; run < arguments.runs; ++run) {
    show_progress("timing", static_cast<double>(run) / arguments.runs);
    const Stopwatch whole;
    const Plan plan = input == "-" ? first : plan_input(encoder, input);
    double preparing = whole.milliseconds();
    const auto trace = [&](std::string_view step, double flops, double milliseconds) {
      if (step == "prepare") preparing += milliseconds;
      if (arguments.profile && step != "prepare" && step != "load")
        profile.add(step, flops, milliseconds);
    };
    Plan::encode_batch(std::vector(arguments.batch, plan), buffers, capacities,
                       {.trace = trace, .coarse = !arguments.profile});
    encode_ms.push_back(whole.milliseconds() - preparing);
    prepare_ms.push_back(preparing);
    if (arguments.profile) peaks.push_back(encoder.measure_peak() / 1e12);
  }
  clear_progress();
  if (on_device && !(arguments.output.empty() && arguments.picture.empty())) rows = first.encode();
  if (!arguments.output.empty()) save(rows[0], rows.count, rows.width, arguments);
  if (!arguments.picture.empty()) first.draw(rows, arguments.picture);

  const double tflops = arguments.batch * first.info().flops / median(encode_ms) / 1e9;
  Json result{{"family", first.info().tower->family},
              {"rows", rows.count},
              {"width", rows.width},
              {"runs", arguments.runs},
              {"batch", arguments.batch},
              {"load_ms", load_ms},
              {"prepare_ms", median(prepare_ms)},
              {"encode_ms", median(encode_ms)},
              {"peak_rss_mb", peak_rss_mb()},
              {"weights_mb", static_cast<double>(first.info().tower->weight_bytes) / 1e6},
              {"tflops", tflops}};
  result.update(engine_json(encoder));
  if (arguments.profile) {
    result["peak_tflops"] = std::ranges::max(peaks);
    result["profile"] = profile.json(arguments.runs);
  }
  arguments.json ? print_json(result) : print_times(result, encoder, first);
  return 0;
}

}  // namespace percepta::cli

// Encodes files: one into a file of its own, or many into a job.
#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "base/stopwatch.h"
#include "base/text.h"
#include "cli/describe.h"
#include "cli/output.h"

namespace percepta::cli {
namespace {

/// Whether the rows go into a job, and not into one file or nowhere.
bool is_job(const Arguments& arguments) {
  const std::string& output = arguments.output;
  if (output.empty()) return false;
  if (names_folder(output)) return true;
  std::error_code ignored;
  if (arguments.list.empty() && arguments.inputs.size() == 1 &&
      !std::filesystem::is_directory(arguments.inputs[0], ignored)) {
    return arguments.pools() && output.ends_with(".npy") && describe_output(output).is_array != 0;
  }
  if (output != kStandardOutput) return true;
  throw Error(PERCEPTA_ERROR_ARGUMENT,
              "several inputs go into one file only with --pool, and as .npy; otherwise name a "
              "folder with -o");
}

/// Prints what a run does.
class Reporter {
 public:
  Reporter(const Arguments& arguments, const Encoder& encoder, bool is_job)
      : arguments_(arguments), encoder_(encoder), is_job_(is_job) {}

  void show(double done, int64_t total) {
    if (total == 0) return;
    // The total is not known before the folders are walked, so this check is made here.
    if (!arguments_.picture.empty() && total > 1)
      throw Error(PERCEPTA_ERROR_ARGUMENT, "--picture draws one input, but several were given");
    // Walking the folders and checking the earlier inputs say nothing of the rate.
    if (done == 0) since_first_input_ = {};
    const double seconds = since_first_input_.seconds();
    std::string label =
        total == 1 ? "encoding" : fmt::format("{:.0f} of {}", std::floor(done), total);
    if (constexpr double kSecondsToJudge = 3; done > 0 && seconds > kSecondsToJudge) {
      if (total > 1) label += fmt::format(", {:.1f} a second", done / seconds);
      label +=
          fmt::format(", {} left", as_clock((static_cast<double>(total) - done) * seconds / done));
    }
    show_progress(label, done / static_cast<double>(total));
  }

  void report(const Result& result) {
    if (result.plan) return deliver(result, *result.plan);
    if (result.outcome == PERCEPTA_FAILED) return print_error(result.error);
    if (result.outcome == PERCEPTA_FAILED_BEFORE)
      return print_error("warning: failed before, and has not changed: " + result.error);
    const std::string extension = std::filesystem::path(result.input).extension().string();
    ++skipped_[extension.empty() ? "without an extension" : lower_case(extension)];
    if (!arguments_.json) return;
    clear_progress();
    print_json(
        with_input({{"skipped", "this model does not encode this type of file"}}, result.input));
  }

  void summarise(const percepta_job_summary& summary) const {
    clear_progress();
    std::vector<std::string> rest;
    const auto add = [&](int64_t count, std::string_view what) {
      if (count > 0) rest.push_back(fmt::format("{} {}", count, what));
    };
    add(summary.skipped,
        fmt::format("skipped as file types that this model does not encode ({})", skipped_kinds()));
    add(summary.failed_before, "failed before");
    add(summary.copied, "copied from files of equal content");
    add(summary.excluded, "excluded");
    if (is_job_ && !arguments_.json) {
      fmt::print("{}: {} encoded in {:.1f} s, {} finished before, {} failed{}{}\n",
                 printable(arguments_.output), summary.encoded, since_start_.seconds(),
                 summary.finished_before, summary.failed, rest.empty() ? "" : ", ",
                 printable(fmt::format("{}", fmt::join(rest, ", "))));
    } else if (summary.skipped > 0) {
      print_error(rest.front());
    }
    if (summary.stale > 0) {
      print_error(fmt::format(
          "the rows of {} that {} deleted, changed or excluded {}", counted(summary.stale, "input"),
          summary.stale == 1 ? "was" : "were",
          arguments_.prune ? "were deleted" : "are no longer current; --prune deletes them"));
    }
    if (summary.absent > 0) {
      print_error(fmt::format(
          "the rows of {} in folders that are missing or empty are kept, since a disk may not be "
          "mounted; to delete them, --exclude those folders and --prune",
          counted(summary.absent, "input")));
    }
  }

 private:
  /// Such as "12 .xmp, 1 .avi", with the most frequent first.
  std::string skipped_kinds() const {
    constexpr size_t kMostShown = 24;
    std::vector<std::pair<int64_t, std::string>> sorted;
    sorted.reserve(skipped_.size());
    for (const auto& [extension, count] : skipped_) sorted.emplace_back(-count, extension);
    std::ranges::sort(sorted);
    std::vector<std::string> kinds;
    for (const auto& [count, extension] : sorted) {
      kinds.push_back(kinds.size() < kMostShown ? fmt::format("{} {}", -count, extension)
                                                : "and others, which --json names");
      if (kinds.size() > kMostShown) break;
    }
    return fmt::format("{}", fmt::join(kinds, ", "));
  }

  void deliver(const Result& result, const Plan& plan) const {
    const percepta_plan_info& info = plan.info();
    const std::string& output = is_job_ ? result.output : arguments_.output;
    if (!is_job_ && !output.empty()) save(result.rows, info.rows, info.width, arguments_);
    if (!arguments_.picture.empty())
      check(percepta_draw(plan.get(), result.rows, arguments_.picture.c_str()));
    if (arguments_.json) {
      clear_progress();
      print_json(result_json(with_input({{"output", output_json(output)}}, result.input), plan,
                             encoder_, arguments_.values ? result.rows : nullptr));
    } else if (!is_job_ && output != kStandardOutput) {
      print_summary(result.input, plan, result.seconds);
      if (output.empty()) print_first_row(result.rows, info.width);
      for (const std::string& path : {output, arguments_.picture}) {
        if (!path.empty()) fmt::print("  wrote {}\n", printable(path));
      }
    }
  }

  const Arguments& arguments_;
  const Encoder& encoder_;
  bool is_job_;
  std::map<std::string, int64_t> skipped_;  ///< By extension.
  Stopwatch since_start_;
  Stopwatch since_first_input_;
};

}  // namespace

int encode(const Arguments& given) {
  Arguments arguments = given;
  if (arguments.output == "-") {
    if (arguments.json || ::isatty(STDOUT_FILENO) != 0)
      throw Error(
          PERCEPTA_ERROR_ARGUMENT,
          "-o - needs standard output to be a pipe or a file, and cannot be used with --json");
    arguments.output = kStandardOutput;
  }
  protect_sources(arguments);
  if (!arguments.texts.empty()) return encode_texts(arguments);
  if (arguments.inputs.empty() && arguments.list.empty())
    throw Error(PERCEPTA_ERROR_ARGUMENT, "give files or folders to encode, --list or --text");
  if (!arguments.picture.empty() && arguments.inputs.size() > 1)
    throw Error(PERCEPTA_ERROR_ARGUMENT, "--picture draws one input, but several were given");
  const bool stores = is_job(arguments);
  if (!stores) check_lone_output(arguments);
  if (stores && arguments.options.precision == PERCEPTA_PRECISION_AUTO)
    arguments.options.precision = describe_output(arguments.output).precision;

  const Encoder encoder = open_encoder(arguments);
  Reporter reporter(arguments, encoder, stores);
  const percepta_job_summary summary =
      encode_files(encoder, {.inputs = arguments.inputs,
                             .output = stores ? arguments.output : "",
                             .list = arguments.list,
                             .format = arguments.format,
                             .exclude = arguments.exclude,
                             .reset_exclude = arguments.reset_exclude,
                             .prune = arguments.prune,
                             .report = std::bind_front(&Reporter::report, &reporter),
                             .progress = std::bind_front(&Reporter::show, &reporter),
                             .log = print_log});
  reporter.summarise(summary);
  const bool has_found_media = summary.encoded + summary.copied + summary.finished_before +
                                   summary.failed + summary.failed_before >
                               0;
  const bool has_failed = summary.failed > 0 || (!has_found_media && summary.skipped > 0);
  if (has_failed && !has_found_media)
    print_error("none of the files is of a type that this model encodes");
  return has_failed ? 1 : 0;
}

}  // namespace percepta::cli

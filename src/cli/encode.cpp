#include <fmt/ranges.h>
#include <unistd.h>

#include <cstring>
#include <deque>
#include <filesystem>

#include "cli/describe.h"
#include "cli/job.h"
#include "cli/stopwatch.h"

namespace percepta::cli {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kStandardOutput = "/dev/stdout";

/// Whether the others may still succeed.
bool is_of_one_input(const Error& error) {
  if (std::string_view(error.what()).ends_with(std::strerror(ENOSPC))) return false;
  return error.status() == PERCEPTA_ERROR_INPUT || error.status() == PERCEPTA_ERROR_FILE ||
         error.status() == PERCEPTA_ERROR_MEMORY;
}

Json settings_of(const Arguments& arguments, const Encoder& encoder) {
  const Options& options = arguments.options;
  Json towers = Json::object();
  for (const auto& [name, modality] : modalities()) {
    if (encoder.tower(modality) != nullptr)
      towers[name] = fmt::format("{:016x}", encoder.tower_fingerprint(modality));
  }
  Json settings{{"model", arguments.model},
                {"fingerprint", fmt::format("{:016x}", encoder.fingerprint())},
                {"towers", towers},
                {"precision", percepta_precision_name(encoder.info().precision)},
                {"min_tokens", options.min_tokens},
                {"max_tokens", options.max_tokens},
                {"pool", options.pool},
                {"background", options.background},
                {"format", arguments.format.empty() ? "npy" : arguments.format}};
  if (options.fps > 0) settings["fps"] = options.fps;
  if (options.max_frames > 0) settings["max_frames"] = options.max_frames;
  if (options.track != PERCEPTA_TRACK_AUTO) settings["track"] = kTracks.at(options.track);
  if (options.reduced_decoding) settings["reduced_decoding"] = true;
  return settings;
}

class Encoding {
 public:
  Encoding(const Arguments& arguments, const std::vector<Input>& inputs, bool is_job)
      : arguments_(arguments), encoder_(open_encoder(arguments)) {
    if (is_job) {
      items_ = job_.emplace(arguments.output, settings_of(arguments, encoder_)).items_for(inputs);
    } else {
      for (const Input& input : inputs)
        items_.push_back({input.path, arguments.output, input.is_walked});
    }
  }

  /// A bad input is reported, and does not keep the others from being encoded.
  bool run() {
    for (Item& item : items_) {
      while (!pending_.empty() && (pending_.front().is_finished() || !encoder_.has_room()))
        finish_oldest();
      begin(item);
    }
    while (!pending_.empty()) finish_oldest();
    clear_progress();
    const bool has_found_media =
        skipped_ < std::ssize(items_) || (job_ && job_->finished_before() > 0);
    // With none, the library may only be unmounted.
    report(job_ ? job_->finish(arguments_.prune && has_found_media) : 0,
           arguments_.prune && has_found_media);
    if (!has_found_media) print_error("none of the files is of a kind that this model encodes");
    return failed_ == 0 && has_found_media;
  }

 private:
  /// An input whose result is still to be reported, since they are reported in order.
  struct Pending {
    const Item& item;
    std::optional<Plan> plan;
    std::optional<Ticket> ticket;
    std::exception_ptr refusal;  ///< Why there is no ticket.

    bool is_finished() const { return !ticket || ticket->poll().finished != 0; }
  };

  void report(int64_t stale, bool has_pruned) const {
    const std::string skips = fmt::format("{} skipped as no media for this model", skipped_);
    if (job_ && !arguments_.json) {
      fmt::print("{}: {} encoded in {:.1f} s, {} finished before, {} failed{}\n",
                 printable(arguments_.output), encoded_, since_start_.seconds(),
                 job_->finished_before(), failed_, skipped_ > 0 ? ", " + skips : "");
    } else if (skipped_ > 0) {
      print_error(skips);
    }
    if (stale == 0) return;
    print_error(fmt::format(
        "the rows of {} input{} gone or spoilt {}", stale, stale == 1 ? " that is" : "s that are",
        has_pruned ? "were deleted" : "are no longer current; --prune deletes them"));
  }

  /// Reads the input while earlier ones are encoded.
  void begin(Item& item) {
    Pending pending{item};
    try {
      // A file that is named as media and is none has been spoilt, which its owner should know.
      if (item.may_be_skipped && !is_named_as_media(item.input, encoder_) &&
          !encoder_.takes_file(item.input)) {
        ++skipped_;
        if (job_) job_->record_skip(item);
        return;
      }
      if (!item.stamp.empty() && item.sha256.empty()) item.sha256 = hash_file(item.input);
      pending.ticket = pending.plan.emplace(plan_input(encoder_, item.input)).submit();
    } catch (const Error&) {
      pending.refusal = std::current_exception();
    }
    pending_.push_back(std::move(pending));
  }

  void finish_oldest() {
    const Pending oldest = std::move(pending_.front());
    pending_.pop_front();
    try {
      if (oldest.refusal) std::rethrow_exception(oldest.refusal);
      const Ticket& ticket = oldest.ticket.value();
      ticket.wait({.progress = [&](double done) { return show(done), true; }});
      deliver(oldest.item, oldest.plan.value(), ticket.rows(), ticket.poll().seconds);
    } catch (const Error& error) {
      give_up(oldest.item, error);
    }
  }

  void give_up(const Item& item, const Error& error) {
    if (!is_of_one_input(error)) throw error;
    ++failed_;
    print_error(error.what());
    if (job_) job_->record_error(item, error.what());
  }

  /// `in_hand` is the share of the oldest input that is done. Off a terminal, a job writes a line
  /// now and then.
  void show(double in_hand) {
    constexpr double kSecondsBetweenLines = 10;
    const double done = static_cast<double>(encoded_ + failed_ + skipped_) + in_hand;
    const std::string label =
        items_.size() == 1 ? "encoding"
                           : fmt::format("{} of {}, {:.1f} a second", encoded_ + failed_ + skipped_,
                                         items_.size(), done / since_start_.seconds());
    if (show_progress(label, done / static_cast<double>(items_.size())) || !job_ ||
        since_line_.seconds() < kSecondsBetweenLines)
      return;
    since_line_ = {};
    print_error(label);
  }

  void save(const Rows& rows, const std::string& path) const {
    std::error_code ignored;  // Writing names the cause.
    if (job_) fs::create_directories(fs::path(path).parent_path(), ignored);
    const bool is_safetensors = arguments_.format.empty() ? path.ends_with(".safetensors")
                                                          : arguments_.format == "safetensors";
    is_safetensors ? rows.save_safetensors(path) : rows.save(path);
  }

  void deliver(const Item& item, const Plan& plan, const Rows& rows, double seconds) {
    if (!item.output.empty()) save(rows, item.output);
    if (!arguments_.picture.empty()) plan.draw(rows, arguments_.picture);
    ++encoded_;
    if (job_) job_->record_rows(item, stored_json(plan));
    if (arguments_.json) {
      Json json{{"input", item.input},
                {"output", item.output.empty() ? Json() : Json(item.output)}};
      json.update(plan_json(plan));
      json.update(engine_json(encoder_));
      clear_progress();
      print_json(json);
    } else if (!job_ && item.output != kStandardOutput) {
      print_summary(item, plan, rows, seconds);
    }
  }

  void print_summary(const Item& item, const Plan& plan, const Rows& rows, double seconds) const {
    clear_progress();
    fmt::print("{}: {} -> {} rows of {} ({}, {:.2f} s)\n", printable(item.input), input_text(plan),
               rows.count, rows.width, plan.info().tower->family, seconds);
    if (item.output.empty()) {
      fmt::print("  first row: {:.4f} ...\n  use -o rows.npy to keep them\n",
                 fmt::join(rows[0], rows[0] + std::min<int64_t>(6, rows.width), " "));
    }
    for (const std::string& path : {item.output, arguments_.picture}) {
      if (!path.empty()) fmt::print("  wrote {}\n", printable(path));
    }
  }

  const Arguments& arguments_;
  Encoder encoder_;
  std::optional<Job> job_;
  std::vector<Item> items_;
  std::deque<Pending> pending_;
  int64_t encoded_ = 0;
  int64_t failed_ = 0;
  int64_t skipped_ = 0;
  Stopwatch since_start_;
  Stopwatch since_line_;
};

bool is_job(const Arguments& arguments) {
  const std::string& output = arguments.output;
  std::error_code ignored;
  if (output.ends_with('/') || fs::is_directory(output, ignored)) return true;
  if (output.empty() || (arguments.list.empty() && arguments.inputs.size() == 1 &&
                         !fs::is_directory(arguments.inputs[0], ignored)))
    return false;
  if (output.ends_with(".npy") || output.ends_with(".safetensors") || output == kStandardOutput)
    throw Error(PERCEPTA_ERROR_ARGUMENT,
                "several inputs cannot go into one file; give -o a folder");
  return true;
}

}  // namespace

void protect_sources(const Arguments& arguments) {
  std::vector<std::string> sources = arguments.inputs;
  sources.push_back(arguments.model);
  std::error_code ignored;
  for (const fs::path& file : fs::directory_iterator(arguments.model, ignored)) {
    if ((file.filename().native().starts_with("model") && file.extension() == ".safetensors") ||
        file.extension() == ".json")
      sources.push_back(file);
  }
  for (const std::string& output : {arguments.output, arguments.picture}) {
    for (const std::string& source : sources) {
      if (fs::is_regular_file(output, ignored) && fs::equivalent(output, source, ignored)) {
        throw Error(
            PERCEPTA_ERROR_ARGUMENT,
            fmt::format("{}: writing there would destroy an input; choose another name", output));
      }
    }
  }
  if (!arguments.picture.empty() && arguments.picture == arguments.output) {
    throw Error(PERCEPTA_ERROR_ARGUMENT, "the rows and the picture need different names");
  }
}

int encode(const Arguments& given) {
  Arguments arguments = given;
  if (arguments.output == "-") {
    if (arguments.json || ::isatty(STDOUT_FILENO) != 0)
      throw Error(PERCEPTA_ERROR_ARGUMENT,
                  "-o - needs standard output to be a pipe or a file, and to itself");
    arguments.output = kStandardOutput;
  }
  const std::vector<Input> inputs = gather_inputs(arguments);
  if (!arguments.picture.empty() && inputs.size() > 1)
    throw Error(PERCEPTA_ERROR_ARGUMENT, "--picture draws one input, but several were given");
  protect_sources(arguments);
  const bool has_job = is_job(arguments);
  if (arguments.prune && !has_job)
    throw Error(PERCEPTA_ERROR_ARGUMENT, "--prune is for a job; give -o its folder");
  if (has_job && arguments.options.precision == PERCEPTA_PRECISION_AUTO)
    arguments.options.precision = Job::precision_in(arguments.output);
  const fs::path ending = fs::path(arguments.output).extension();
  if (!has_job && arguments.format.empty() && !ending.empty() && ending != ".npy" &&
      ending != ".safetensors") {
    print_error(
        fmt::format("warning: {} is written in NumPy's format, whatever its name; end it in .npy "
                    "or .safetensors",
                    arguments.output));
  }
  return Encoding(arguments, inputs, has_job).run() ? 0 : 1;
}

}  // namespace percepta::cli

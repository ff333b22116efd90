#include <fmt/format.h>
#include <unistd.h>

#include <cstring>
#include <deque>
#include <filesystem>

#include "base/stopwatch.h"
#include "cli/describe.h"
#include "cli/job.h"
#include "cli/output.h"

namespace percepta::cli {
namespace {

namespace fs = std::filesystem;

/// Whether the others may still succeed.
bool is_of_one_input(const Error& error) {
  if (std::string_view(error.what()).ends_with(std::strerror(ENOSPC))) return false;
  return error.status() == PERCEPTA_ERROR_INPUT || error.status() == PERCEPTA_ERROR_FILE ||
         error.status() == PERCEPTA_ERROR_MEMORY;
}

/// Where the rows of many inputs go.
struct JobPlace {
  std::string folder;
  std::optional<ArrayFiles> array;
};

Json settings_of(const Arguments& arguments, const Encoder& encoder, const JobPlace& place) {
  Json towers = Json::object();
  for (const auto& [name, modality] : modalities()) {
    if (modality != PERCEPTA_TEXT && encoder.tower(modality) != nullptr)
      towers[name] = fmt::format("{:016x}", encoder.tower_fingerprint(modality));
  }
  Json settings{{"model", arguments.model},
                {"fingerprint", fmt::format("{:016x}", encoder.fingerprint())},
                {"towers", towers},
                {"precision", percepta_precision_name(encoder.info().precision)},
                {"format", arguments.format.empty() ? "npy" : arguments.format}};
  for (const percepta_option_info& option : input_options()) {
    const std::string value = encoder.option(option.name);
    const bool is_text = option.type >= PERCEPTA_OPTION_CHOICE;
    settings[option.name] = is_text ? Json(value) : Json::parse(value);
  }
  if (place.array) settings["format"] = "packed";
  return settings;
}

class Encoding {
 public:
  Encoding(const Arguments& arguments, const std::vector<Input>& inputs,
           const std::optional<JobPlace>& place)
      : arguments_(arguments), encoder_(open_encoder(arguments)) {
    if (place) {
      job_.emplace(place->folder, settings_of(arguments, encoder_, *place), place->array);
      items_ = job_->items_for(inputs, arguments.inputs);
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

  /// `in_hand` is the share of the oldest input that is done.
  void show(double in_hand) const {
    const double done = static_cast<double>(encoded_ + failed_ + skipped_) + in_hand;
    const std::string label =
        items_.size() == 1 ? "encoding"
                           : fmt::format("{} of {}, {:.1f} a second", encoded_ + failed_ + skipped_,
                                         items_.size(), done / since_start_.seconds());
    show_progress(label, done / static_cast<double>(items_.size()));
  }

  void deliver(const Item& item, const Plan& plan, const Rows& rows, double seconds) {
    if (job_) {
      job_->keep(item, rows, stored_json(plan));
    } else if (!item.output.empty()) {
      save(rows, arguments_);
    }
    if (!arguments_.picture.empty()) plan.draw(rows, arguments_.picture);
    ++encoded_;
    if (arguments_.json) {
      clear_progress();
      print_json(result_json({{"input", item.input}, {"output", output_json(item.output)}}, plan,
                             encoder_, arguments_.values ? &rows : nullptr));
    } else if (!job_ && item.output != kStandardOutput) {
      print_summary(item.input, plan, rows, seconds);
      if (item.output.empty()) print_first_row(rows);
      for (const std::string& path : {item.output, arguments_.picture}) {
        if (!path.empty()) fmt::print("  wrote {}\n", printable(path));
      }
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
};

/// Nothing unless the run is a job.
std::optional<JobPlace> job_place_of(const Arguments& arguments) {
  const std::string& output = arguments.output;
  if (names_folder(output)) return JobPlace{output};
  std::error_code ignored;
  const ArrayFiles files{output};
  const bool is_one_input = arguments.list.empty() && arguments.inputs.size() == 1 &&
                            !fs::is_directory(arguments.inputs[0], ignored);
  const bool adds_to_array =
      arguments.pools() && output.ends_with(".npy") && fs::is_directory(files.job(), ignored);
  if (output.empty() || (is_one_input && !adds_to_array)) return std::nullopt;
  if (!output.ends_with(".npy") && !output.ends_with(".safetensors") && output != kStandardOutput)
    return JobPlace{output};
  if (!output.ends_with(".npy") || !arguments.pools() || arguments.format == "safetensors") {
    throw Error(PERCEPTA_ERROR_ARGUMENT,
                "several inputs go into one file only with --pool, and as .npy; otherwise give -o "
                "a folder");
  }
  files.protect_other_list();
  return JobPlace{files.job(), files};
}

}  // namespace

int encode(const Arguments& given) {
  Arguments arguments = given;
  if (arguments.output == "-") {
    if (arguments.json || ::isatty(STDOUT_FILENO) != 0)
      throw Error(PERCEPTA_ERROR_ARGUMENT,
                  "-o - needs standard output to be a pipe or a file, and to itself");
    arguments.output = kStandardOutput;
  }
  protect_sources(arguments);
  if (!arguments.texts.empty()) return encode_texts(arguments);
  if (arguments.inputs.empty() && arguments.list.empty())
    throw Error(PERCEPTA_ERROR_ARGUMENT, "give files or folders to encode, --list or --text");
  const std::optional<JobPlace> place = job_place_of(arguments);
  const std::vector<Input> inputs = gather_inputs(arguments, place ? place->folder : "");
  if (!arguments.picture.empty() && inputs.size() > 1)
    throw Error(PERCEPTA_ERROR_ARGUMENT, "--picture draws one input, but several were given");
  if (arguments.prune && !place)
    throw Error(PERCEPTA_ERROR_ARGUMENT, "--prune is for a job; give -o its folder");
  if (place && arguments.options.precision == PERCEPTA_PRECISION_AUTO)
    arguments.options.precision = Job::precision_in(place->folder);
  if (!place) check_lone_output(arguments);
  return Encoding(arguments, inputs, place).run() ? 0 : 1;
}

}  // namespace percepta::cli

#include "store/run.h"

#include "base/digest.h"
#include "base/error.h"
#include "store/dates.h"
#include "store/pruning.h"
#include "store/reconciler.h"

namespace percepta::store {
namespace {

/// A file up to this size is held, so that one reading serves its digest and its decoder.
constexpr int64_t kMostHeldOfAFile = int64_t{64} << 20;
constexpr int64_t kMostHeldInAll = int64_t{512} << 20;

/// Whether the other inputs may still succeed.
bool is_of_one_input(const Failure& failure) {
  const std::error_code error = failure.system_error();
  const bool is_disk_full = error == std::errc::no_space_on_device ||
                            error == std::errc::file_too_large ||
                            error == std::errc::read_only_file_system || os::is_over_quota(error);
  const Fault fault = failure.fault();
  return !is_disk_full &&
         (fault == Fault::kInput || fault == Fault::kFile || fault == Fault::kMemory);
}

/// Reads inputs while earlier ones are encoded, and reports them in their order.
class Pipeline {
 public:
  /// The job and its reconciler are null if nothing is stored.
  Pipeline(const Model& model, const RunOptions& options, Job* job, Reconciler* reconciler,
           Summary& summary)
      : model_(model), options_(options), job_(job), reconciler_(reconciler), summary_(summary) {}

  void run(std::vector<Item> items) {
    total_ = std::ssize(items);
    for (Item& item : items) {
      while (!pending_.empty() && (is_finished(pending_.front()) || !has_room())) finish_oldest();
      begin(item);
      options_.progress(static_cast<double>(done_), total_);
    }
    while (!pending_.empty()) finish_oldest();
    options_.progress(static_cast<double>(done_), total_);
  }

 private:
  struct Pending {
    const Item& item;
    std::unique_ptr<Encoding> encoding;
    bool is_copy = false;  ///< It is planned but not started, since another file has its content.
    int64_t held_bytes = 0;
    std::exception_ptr failure;
  };

  static bool is_finished(const Pending& pending) {
    return pending.failure || pending.is_copy || pending.encoding->is_finished();
  }
  bool has_room() const {
    constexpr size_t kMostPending = 1024;
    return held_bytes_ < kMostHeldInAll && pending_.size() < kMostPending && model_.has_room();
  }

  void begin(Item& item) {
    Pending pending{item};
    try {
      if (!start(item, pending)) {
        ++done_;
        return;
      }
    } catch (const Failure&) {
      pending.failure = std::current_exception();
    } catch (const std::bad_alloc&) {
      pending.failure = std::current_exception();
    }
    held_bytes_ += pending.held_bytes;
    pending_.push_back(std::move(pending));
  }

  /// Returns false if the item needs nothing more.
  bool start(Item& item, Pending& pending) {
    // An earlier run's input may have given its entry to a copy that this run names.
    if (item.entry != nullptr && !item.entry->is_named && !item.entry->rows) return false;
    const std::string path = item.input.path == kStandardInput ? "/dev/stdin" : item.input.path;
    item.stamp = Stamp::of(item.input.path);
    Content content = with_input_name(path, [&] { return Content::of_file(path); });
    // A file that is named as media and is none has been damaged, which its owner should know.
    const bool has_had_rows = item.entry != nullptr && item.entry->rows;
    if (item.input.is_walked && !has_had_rows && !is_named_as_media(path, model_) &&
        !model_.takes(path, content)) {
      if (job_ != nullptr) job_->manifest().set_error(*item.entry, "");
      ++summary_.skipped;
      options_.report({Outcome::kSkipped, item.input.path});
      return false;
    }
    if (job_ != nullptr && item.stamp.is_file()) {
      if (content.size() <= kMostHeldOfAFile) content.hold();
      item.sha256 = sha256_of(content);
      if (reconciler_->recognise(item)) {
        ++summary_.finished_before;
        return false;
      }
      if (job_->settings().pools()) item.date = date_of_file(path, content);
      pending.is_copy = reconciler_->knows_content(item) || !in_flight_.insert(item.sha256).second;
    }
    pending.held_bytes = std::ssize(content.held());
    pending.encoding = model_.plan(path, std::move(content));
    if (!pending.is_copy) pending.encoding->start();
    return true;
  }

  void finish_oldest() {
    const Pending oldest = std::move(pending_.front());
    pending_.pop_front();
    held_bytes_ -= oldest.held_bytes;
    if (!oldest.is_copy) in_flight_.erase(oldest.item.sha256);
    bool is_storing = false;
    try {
      if (oldest.failure) std::rethrow_exception(oldest.failure);
      deliver(oldest, is_storing);
    } catch (const Failure& failure) {
      if (!is_of_one_input(failure)) throw;
      report_failure(oldest.item, failure.what(), !is_storing && failure.fault() != Fault::kMemory);
    } catch (const std::bad_alloc&) {
      report_failure(oldest.item, oldest.item.input.path + ": " + kInputNeedsMemory, false);
    }
    ++done_;
  }

  void deliver(const Pending& pending, bool& is_storing) {
    const Item& item = pending.item;
    Encoding& encoding = *pending.encoding;
    if (pending.is_copy) {
      is_storing = true;
      if (const std::optional<std::vector<float>> rows = reconciler_->copy_rows(item)) {
        ++summary_.copied;
        return options_.report(
            {Outcome::kCopied, item.input.path, output_of(item), &encoding, *rows});
      }
      is_storing = false;
      encoding.start();
    }
    const std::span<const float> rows = encoding.rows(
        [&](double share) { options_.progress(static_cast<double>(done_) + share, total_); });
    is_storing = true;
    if (job_ != nullptr) reconciler_->keep(item, encoding, rows);
    ++summary_.encoded;
    options_.report({Outcome::kEncoded, item.input.path, output_of(item), &encoding, rows});
  }

  std::string output_of(const Item& item) const {
    if (job_ == nullptr) return "";
    const JobPlace& place = job_->place();
    return (place.array ? place.array->array : place.folder / item.entry->rows->output).string();
  }

  void report_failure(const Item& item, const std::string& error, bool is_the_inputs_fault) {
    const bool is_known =
        job_ != nullptr && reconciler_->record_failure(item, error, is_the_inputs_fault);
    ++(is_known ? summary_.failed_before : summary_.failed);
    options_.report({.outcome = is_known ? Outcome::kFailedBefore : Outcome::kFailed,
                     .input = item.input.path,
                     .error = error});
  }

  const Model& model_;
  const RunOptions& options_;
  Job* job_;
  Reconciler* reconciler_;
  Summary& summary_;
  std::deque<Pending> pending_;
  std::unordered_set<std::string> in_flight_;  ///< The digests of what is being encoded.
  int64_t held_bytes_ = 0;
  int64_t done_ = 0;
  int64_t total_ = 0;
};

std::vector<std::string> patterns_for(const RunOptions& options, const JobSettings& settings) {
  std::vector<std::string> patterns;
  if (!options.resets_exclude) patterns = settings.exclude;
  for (const std::string& pattern : options.exclude)
    Exclusions::remember(pattern, settings.roots, patterns);
  return patterns;
}

Summary encode_without_storing(const Model& model, const RunOptions& options,
                               const GivenPaths& given) {
  const JobSettings settings{.roots = given.folders()};
  GivenPaths::Found found = given.walk({patterns_for(options, settings), settings.roots}, "");
  std::vector<Item> items;
  items.reserve(found.inputs.size());
  for (Input& input : found.inputs) items.push_back({std::move(input)});
  Summary summary{.excluded = found.excluded};
  Pipeline(model, options, nullptr, nullptr, summary).run(std::move(items));
  return summary;
}

void check_options(const Model& model, const RunOptions& options, const JobPlace& place) {
  if (!options.format.empty() && options.format != "npy" && options.format != "safetensors")
    fail(Fault::kArgument, "the format is '{}', but must be npy or safetensors", options.format);
  std::error_code ignored;
  const bool names_file = place.array || (options.output.ends_with(".safetensors") &&
                                          !fs::is_directory(options.output, ignored));
  if (names_file &&
      (!place.array || model.options()["pool"] != true || options.format == "safetensors")) {
    fail(Fault::kArgument,
         "several inputs go into one file only with --pool, and as .npy; otherwise name a folder "
         "with -o");
  }
}

}  // namespace

Summary encode_files(const Model& model, const RunOptions& options) {
  const GivenPaths given(options.inputs, options.list);
  if (options.output.empty()) {
    if (options.prunes) fail(Fault::kArgument, "--prune applies to a job; name its folder with -o");
    return encode_without_storing(model, options, given);
  }
  const JobPlace place = JobPlace::of(options.output);
  check_options(model, options, place);

  // The folders are walked before the job is opened, so that a run without inputs leaves nothing.
  JobSettings earlier = JobSettings::read(place.folder).value_or(JobSettings());
  if (earlier.fingerprint.empty()) earlier = place.stored_settings().value_or(JobSettings());
  earlier.roots.insert(given.folders().begin(), given.folders().end());
  const std::vector<std::string> patterns = patterns_for(options, earlier);
  GivenPaths::Found found = given.walk({patterns, earlier.roots}, place.folder);

  Job job(model, place, options.format, options.log);
  JobSettings& settings = job.settings();
  settings.exclude = patterns;
  settings.roots.insert(given.folders().begin(), given.folders().end());
  job.save_settings();

  Summary summary{.excluded = found.excluded};
  Reconciler reconciler(job, model, options.log);
  const auto total = std::ssize(found.inputs);
  try {
    std::vector<Item> items =
        reconciler.plan(std::move(found.inputs), given.folders(), {patterns, settings.roots},
                        [&] { options.progress(0, total); });
    summary.finished_before = reconciler.unchanged();
    Pipeline(model, options, &job, &reconciler, summary).run(std::move(items));
  } catch (const Failure& failure) {
    // The files that were recognised need not be read again when the run is resumed.
    if (failure.fault() == Fault::kCancelled) job.manifest().save();
    throw;
  }
  std::set<std::string> named = given.folders();
  named.insert(given.missing().begin(), given.missing().end());
  const StaleCounts counts = review_gone_inputs(job, named, options.prunes);
  reconciler.drop_damaged_rows();
  job.finish((options.prunes && counts.stale > 0) || reconciler.excluded_entries() > 0);
  summary.stale = counts.stale;
  summary.absent = counts.absent;
  return summary;
}

}  // namespace percepta::store

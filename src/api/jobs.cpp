// Running jobs.
#include "api/guard.h"
#include "api/options.h"
#include "api/store_model.h"
#include "percepta/store.h"
#include "store/job.h"
#include "store/run.h"

namespace percepta::api {
namespace {

std::vector<std::string> strings_of(const char* const* strings, size_t count, const char* name) {
  std::vector<std::string> all;
  all.reserve(count);
  for (size_t i = 0; i < count; ++i) all.emplace_back(required(required(strings, name)[i], name));
  return all;
}

void stop_run_if(int is_asked) {
  if (is_asked != 0) fail(Fault::kCancelled, "the job was stopped; it will resume where it was");
}

store::RunOptions run_options_of(const percepta_job& job) {
  const auto text_of = [](const char* text) { return text != nullptr ? text : ""; };
  const auto report = [job](const store::Result& result) {
    if (job.report == nullptr) return;
    const auto* encoding = static_cast<const PlanEncoding*>(result.encoding);
    const runtime::Progress work = encoding != nullptr ? encoding->progress() : runtime::Progress();
    const percepta_result raw{static_cast<percepta_outcome>(result.outcome),
                              result.input.c_str(),
                              result.output.c_str(),
                              result.error.c_str(),
                              encoding != nullptr ? &encoding->plan() : nullptr,
                              result.rows.data(),
                              work.seconds,
                              work.cached_pieces};
    stop_run_if(job.report(&raw, job.user));
  };
  const auto progress = [job](double done, int64_t total) {
    if (job.progress != nullptr) stop_run_if(job.progress(done, total, job.user));
  };
  return {.inputs = strings_of(job.inputs, job.input_count, "inputs"),
          .list = text_of(job.list),
          .output = text_of(job.output),
          .format = text_of(job.format),
          .exclude = strings_of(job.exclude, job.exclude_count, "exclude"),
          .resets_exclude = job.reset_exclude != 0,
          .prunes = job.prune != 0,
          .report = report,
          .progress = progress,
          .log = log_of(job.log, job.user)};
}

}  // namespace
}  // namespace percepta::api

using namespace percepta;       // NOLINT(google-build-using-namespace)
using namespace percepta::api;  // NOLINT(google-build-using-namespace)

percepta_status percepta_encode_files(const percepta_encoder* encoder, const percepta_job* job,
                                      percepta_job_summary* summary) {
  return guarded([&] {
    if (summary != nullptr) size_of(*summary);  // A wrong size must fail before the run.
    const store::Summary done =
        store::encode_files(StoreModel(required(encoder, "encoder")->view),
                            run_options_of(current_version_of(required(job, "job"))));
    if (summary == nullptr) return;
    fill(*summary, {0, done.encoded, done.copied, done.finished_before, done.failed,
                    done.failed_before, done.skipped, done.excluded, done.stale, done.absent});
  });
}

percepta_status percepta_describe_output(const char* output, percepta_output_info* info) {
  return guarded([&] {
    const auto place = store::JobPlace::of(required(output, "output"));
    const bool is_array =
        place.array && (place.array->has_list() || !store::is_gone(place.folder.string()));
    percepta_output_info found{.is_array = is_array ? 1 : 0};
    const std::optional<store::JobSettings> settings = place.stored_settings();
    for (const graph::PrecisionInfo& precision : graph::kPrecisions) {
      if (settings && settings->options.value("precision", store::Json()) == precision.name)
        found.precision = static_cast<percepta_precision>(precision.precision);
    }
    fill(*required(info, "info"), found);
  });
}

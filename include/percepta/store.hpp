// Jobs and search for C++17 and later, over store.h, which describes each call and field.
#pragma once

#include "percepta/percepta.hpp"
#include "percepta/store.h"

namespace percepta {
inline namespace v1 {

using StoreLog = std::function<void(percepta_log_level, std::string_view message)>;

/// What became of one input of a job.
struct Result {
  percepta_outcome outcome;
  std::string input;
  std::string output;
  std::string error;
  std::optional<Plan> plan;  ///< Like `rows`, it is valid only during the call.
  const float* rows;
  double seconds;
  int64_t cached_pieces;
};

struct Job {
  std::vector<std::string> inputs;
  std::string output;
  std::string list;
  std::string format;
  std::vector<std::string> exclude;
  bool reset_exclude = false;
  bool prune = false;
  // What these throw stops the run, and is then thrown again by encode_files().
  std::function<void(const Result&)> report;
  std::function<void(double done, int64_t total)> progress;
  StoreLog log;
};

namespace detail {

inline std::vector<const char*> raw_strings(const std::vector<std::string>& strings) {
  std::vector<const char*> raw;
  raw.reserve(strings.size());
  for (const std::string& text : strings) raw.push_back(text.c_str());
  return raw;
}

inline void call_log(percepta_log_level level, const char* message, void* user) {
  if (const StoreLog& log = *static_cast<const StoreLog*>(user)) log(level, message);
}

struct JobCall {
  const Job& job;
  std::exception_ptr thrown;

  /// Returns nonzero once a callback has thrown.
  template <class Body>
  static int run(void* user, const Body& body) {
    JobCall& self = *static_cast<JobCall*>(user);
    try {
      if (!self.thrown) body(self.job);
    } catch (...) {
      self.thrown = std::current_exception();
    }
    return self.thrown ? 1 : 0;
  }
};

}  // namespace detail

inline percepta_job_summary encode_files(const Encoder& encoder, const Job& job) {
  const std::vector<const char*> inputs = detail::raw_strings(job.inputs);
  const std::vector<const char*> exclude = detail::raw_strings(job.exclude);
  detail::JobCall call{job, nullptr};
  percepta_job raw{};
  raw.struct_size = sizeof raw;
  raw.inputs = inputs.data();
  raw.input_count = inputs.size();
  raw.list = job.list.c_str();
  raw.output = job.output.c_str();
  raw.format = job.format.c_str();
  raw.exclude = exclude.data();
  raw.exclude_count = exclude.size();
  raw.reset_exclude = job.reset_exclude ? 1 : 0;
  raw.prune = job.prune ? 1 : 0;
  raw.user = &call;
  raw.report = [](const percepta_result* result, void* user) {
    return detail::JobCall::run(user, [&](const Job& own) {
      if (!own.report) return;
      own.report(
          {result->outcome, result->input, result->output, result->error,
           result->plan != nullptr ? std::optional(Plan::borrow(result->plan)) : std::nullopt,
           result->rows, result->seconds, result->cached_pieces});
    });
  };
  raw.progress = [](double done, int64_t total, void* user) {
    return detail::JobCall::run(user, [&](const Job& own) {
      if (own.progress) own.progress(done, total);
    });
  };
  raw.log = [](percepta_log_level level, const char* message, void* user) {
    detail::JobCall::run(user, [&](const Job& own) {
      if (own.log) own.log(level, message);
    });
  };
  percepta_job_summary summary{};
  summary.struct_size = sizeof summary;
  const percepta_status status = percepta_encode_files(encoder.get(), &raw, &summary);
  if (call.thrown) std::rethrow_exception(call.thrown);
  check(status);
  return summary;
}

inline percepta_output_info describe_output(const std::string& output) {
  percepta_output_info info{};
  info.struct_size = sizeof info;
  check(percepta_describe_output(output.c_str(), &info));
  return info;
}

inline std::shared_ptr<const percepta_found> read_stored(const std::string& path,
                                                         StoreLog log = {}) {
  const percepta_found* found = nullptr;
  check(percepta_read_stored(path.c_str(), detail::call_log, &log, &found));
  return {found, percepta_found_free};
}

struct Hit {
  std::string input;
  int64_t row;
  float score;
  std::optional<double> time;
};

/// Copies share one index.
class Index {
 public:
  explicit Index(const std::string& path, StoreLog log = {})
      : log_(std::make_shared<StoreLog>(std::move(log))) {
    percepta_index* handle = nullptr;
    check(percepta_index_open(path.c_str(), detail::call_log, log_.get(), &handle));
    handle_.reset(handle, percepta_index_close);
  }

  const percepta_index_info& info() const { return *percepta_index_describe(get()); }
  bool has_changed() const {
    int32_t has_changed = 0;
    check(percepta_index_has_changed(get(), &has_changed));
    return has_changed != 0;
  }
  void check_model(const Encoder& encoder) const {
    check(percepta_index_check(get(), encoder.get()));
  }

  std::vector<Hit> search(const Encoder& encoder, const std::vector<float>& query,
                          size_t count = 10) const {
    const percepta_found* raw = nullptr;
    check(percepta_index_search(get(), encoder.get(), query.data(), query.size(), count, &raw));
    const std::shared_ptr<const percepta_found> found(raw, percepta_found_free);
    std::vector<Hit> hits;
    for (size_t i = 0; i < found->source_count; ++i) {
      const percepta_source& source = found->sources[i];
      hits.push_back({source.input, source.first_row, source.score,
                      source.time >= 0 ? std::optional(source.time) : std::nullopt});
    }
    return hits;
  }

  const percepta_index* get() const { return handle_.get(); }

 private:
  std::shared_ptr<StoreLog> log_;
  std::shared_ptr<percepta_index> handle_;
};

}  // namespace v1
}  // namespace percepta

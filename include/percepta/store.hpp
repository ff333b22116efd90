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

/// One moment or page of an indexed file.
struct Moment {
  int64_t row = 0;
  float score = 0;
  std::optional<double> time;
  int page = 0;  ///< From 1, in a document.
};

/// An indexed file, at its best moment.
struct Hit : Moment {
  std::string input;
  std::string kind;
  std::string date;
  std::string sha256;
  int64_t bytes = -1;
  std::vector<Moment> moments;  ///< The moments that match, best first, starting with this one.
};

struct Duplicates {
  percepta_likeness likeness;
  std::vector<Hit> files;
};

struct Query {
  std::vector<std::vector<float>> wanted;
  std::vector<std::vector<float>> unwanted;
  std::optional<int64_t> like_row;  ///< A row of the index that is wanted too.
  size_t count = 10;
  std::string under;
  std::string kind;
  std::string since;
  std::string until;
};

namespace detail {

inline Hit hit_of(const percepta_source& source) {
  const Moment moment{source.first_row, source.score,
                      source.time >= 0 ? std::optional(source.time) : std::nullopt, source.page};
  return {moment, source.input, source.kind, source.date, source.sha256, source.bytes, {moment}};
}

/// Calls `find` with a place for its result, and then `take` with each source.
template <class Find, class Take>
void for_sources(const Find& find, const Take& take) {
  const percepta_found* raw = nullptr;
  check(find(&raw));
  const std::shared_ptr<const percepta_found> found(raw, percepta_found_free);
  for (size_t i = 0; i < found->source_count; ++i) take(found->sources[i]);
}

}  // namespace detail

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

  std::vector<Hit> search(const Encoder& encoder, const Query& query) const {
    std::vector<percepta_term> terms;
    if (query.like_row) terms.push_back({nullptr, 0, *query.like_row, 0});
    for (const auto* vectors : {&query.wanted, &query.unwanted}) {
      for (const std::vector<float>& vector : *vectors)
        terms.push_back({vector.data(), vector.size(), -1, vectors == &query.unwanted ? 1 : 0});
    }
    const percepta_query raw{sizeof raw,          terms.data(),        terms.size(),
                             query.count,         query.under.c_str(), query.kind.c_str(),
                             query.since.c_str(), query.until.c_str()};
    std::vector<Hit> hits;
    detail::for_sources(
        [&](auto found) { return percepta_index_search(get(), encoder.get(), &raw, found); },
        [&](const percepta_source& source) {
          if (source.group == hits.size()) return hits.push_back(detail::hit_of(source));
          hits.back().moments.push_back(detail::hit_of(source).moments.front());
        });
    return hits;
  }

  /// `progress` is told the share that is done. What it throws cancels, and is thrown again.
  std::vector<Duplicates> duplicates(float similar = 0,
                                     const std::function<void(double)>& progress = {}) const {
    struct Call {
      const std::function<void(double)>& progress;
      std::exception_ptr thrown;
    } call{progress, nullptr};
    percepta_hooks hooks{};
    hooks.struct_size = sizeof hooks;
    hooks.user = &call;
    hooks.progress = [](double done, void* user) {
      Call& own = *static_cast<Call*>(user);
      try {
        if (own.progress) own.progress(done);
      } catch (...) {
        own.thrown = std::current_exception();
      }
      return own.thrown ? 1 : 0;
    };
    std::vector<Duplicates> groups;
    detail::for_sources(
        [&](auto found) {
          const percepta_status status = percepta_index_duplicates(get(), similar, &hooks, found);
          if (call.thrown) std::rethrow_exception(call.thrown);
          return status;
        },
        [&](const percepta_source& source) {
          if (source.group == groups.size()) groups.push_back({source.likeness, {}});
          groups.back().files.push_back(detail::hit_of(source));
        });
    return groups;
  }

  void for_each_input(const std::function<void(const percepta_source&)>& take) const {
    detail::for_sources([&](auto found) { return percepta_index_inputs(get(), found); }, take);
  }

  Hit at(int64_t row) const {
    Hit hit;
    detail::for_sources([&](auto found) { return percepta_index_source(get(), row, found); },
                        [&](const percepta_source& source) { hit = detail::hit_of(source); });
    return hit;
  }

  /// Returns a JPEG.
  std::string preview(int64_t row, int side, const Hooks& hooks = {}) const {
    std::string jpeg;
    const auto take = [](const void* bytes, size_t size, void* into) {
      static_cast<std::string*>(into)->assign(static_cast<const char*>(bytes), size);
    };
    detail::with_hooks(hooks, [&](const percepta_hooks* raw) {
      return percepta_index_preview_with_hooks(get(), row, side, raw, take, &jpeg);
    });
    return jpeg;
  }

  void draw(const std::vector<int64_t>& rows, const std::string& path) const {
    check(percepta_index_draw(get(), rows.data(), rows.size(), path.c_str()));
  }

  const percepta_index* get() const { return handle_.get(); }

 private:
  std::shared_ptr<StoreLog> log_;
  std::shared_ptr<percepta_index> handle_;
};

}  // namespace v1
}  // namespace percepta

// One run over files and folders, which stores their rows in a job.
#pragma once

#include "base/log.h"
#include "store/model.h"

namespace percepta::store {

/// The numbers are those of the C interface.
enum class Outcome { kEncoded, kCopied, kFailed, kFailedBefore, kSkipped };

/// What became of one input. It is valid during the call that it is given to.
struct Result {
  Outcome outcome;
  std::string input;
  std::string output;                  ///< Empty unless rows were stored.
  const Encoding* encoding = nullptr;  ///< Null unless there are rows.
  std::span<const float> rows;
  std::string error;
};

/// percepta_job, in the C interface, describes the fields.
struct RunOptions {
  std::vector<std::string> inputs;
  std::string list;
  std::string output;
  std::string format;
  std::vector<std::string> exclude;
  bool resets_exclude = false;
  bool prunes = false;
  // These may throw to stop the run.
  std::function<void(const Result&)> report;
  std::function<void(double done, int64_t total)> progress;
  Log log;
};

/// percepta_job_summary describes the fields.
struct Summary {
  int64_t encoded = 0;
  int64_t copied = 0;
  int64_t finished_before = 0;
  int64_t failed = 0;
  int64_t failed_before = 0;
  int64_t skipped = 0;
  int64_t excluded = 0;
  int64_t stale = 0;
  int64_t absent = 0;
};

/// An input that fails is reported, and does not keep the others from being encoded.
Summary encode_files(const Model& model, const RunOptions& options);

}  // namespace percepta::store

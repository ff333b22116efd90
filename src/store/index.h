#pragma once

#include <mutex>

#include "store/stored.h"

namespace percepta::store {

struct Hit {
  Source source;
  float score = 0;
};

/// Pooled vectors, which stay in their files and are ranked by their cosine to a query. Safe from
/// several threads.
class Index {
 public:
  Index(std::string path, Log log);

  /// The rows that were there when the index was opened.
  const Stored& as_opened() const { return *opened_; }
  /// Whether a run has changed the files since then.
  bool has_changed() const { return stamps() != stamps_; }

  /// Fails unless this model made the vectors, and warns of those that an erratum applies to.
  void check_model(const Model& model) const;
  /// The best `count` inputs, best first. A clip appears once, by its best frame, and so do files
  /// of equal content.
  std::vector<Hit> search(std::span<const float> query, int64_t count, int threads) const;

 private:
  std::vector<Stamp> stamps() const;
  std::vector<float> scores_in(const Stored& stored, std::span<const float> query,
                               int threads) const;
  std::vector<Hit> best_of(const Stored& stored, std::span<const float> scores,
                           int64_t count) const;

  std::string path_;
  Log log_;
  std::vector<Stamp> stamps_;
  std::shared_ptr<const Stored> opened_;
  mutable std::mutex mutex_;
  /// The job, once the array has turned out to be damaged. Otherwise it is `opened_`.
  mutable std::shared_ptr<const Stored> searched_;
};

/// All the current rows of an array or a job's folder, and where each comes from.
struct Loaded {
  std::shared_ptr<const Stored> stored;
  std::vector<float> values;
  std::vector<Source> sources;
};
Loaded load(const std::string& path, const Log& log);

/// Says how many of the rows an earlier release made wrongly, and why. `model` may be null.
void warn_of_errata(const std::string& path, const Stored& stored, const Model* model,
                    const Log& log);

}  // namespace percepta::store

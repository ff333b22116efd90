#pragma once

#include <mutex>

#include "store/duplicates.h"
#include "store/query.h"
#include "store/ranking.h"

namespace percepta::store {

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
  std::vector<Hit> search(const Query& query, int threads) const;
  std::vector<Duplicates> duplicates(const DuplicateSearch& search) const;
  /// The rows to which the results so far refer.
  std::shared_ptr<const Stored> current() const;

 private:
  std::vector<Stamp> stamps() const;
  std::vector<float> scores_in(const Stored& stored, std::span<const float> query,
                               int threads) const;
  /// Calls `read`, and again with the job if the array turns out to be damaged.
  void with_rows(const std::function<void(const Stored&)>& read) const;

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

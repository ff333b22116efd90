// The current rows of an array or of a job's folder, for those who only read them.
#pragma once

#include "base/error.h"
#include "store/errata.h"
#include "store/job.h"

namespace percepta::store {

/// Neighbouring rows that come from one input, and from one moment of it if it is a clip.
struct Source {
  std::string input;
  int64_t first_row = 0;
  int64_t rows = 1;
  std::optional<double> time;
  std::string sha256;       ///< Empty if it was not stored.
  std::string fingerprint;  ///< That of the model that made the rows.
};

/// Reading changes nothing on disk. Safe from several threads.
class Stored {
 public:
  /// Thrown by an array whose rows turn out not to be those of its list.
  class Mismatch : public Failure {
   public:
    explicit Mismatch(const Failure& failure) : Failure(failure) {}
  };

  virtual ~Stored() = default;

  /// Opens an array or a job's folder. An array that is missing, damaged or out of date is replaced
  /// by its job, if that is there.
  static std::shared_ptr<const Stored> open(const std::string& path, const Log& log);
  /// Opens the job of an array that has thrown `mismatch`, or throws that again if there is none.
  static std::shared_ptr<const Stored> open_instead(const std::string& path,
                                                    const Mismatch& mismatch, const Log& log);

  virtual const JobSettings& settings() const = 0;
  virtual formats::MatrixShape shape() const = 0;
  /// The source that the row is in. An array checks the row against its line.
  virtual Source source_of(int64_t row) const = 0;

  /// Is given neighbouring rows. `values` is null for those of an input whose file is damaged.
  using Visit = std::function<void(int64_t first_row, int64_t count, const float* values)>;
  /// Visits one of `parts` shares of the rows, in blocks that stay in the cache.
  virtual void scan(int part, int parts, const Visit& visit) const = 0;
  /// Fails if any of a job's rows are damaged.
  virtual std::vector<float> read_all() const = 0;

  virtual ErrataCounts count_errata(const Model* model) const = 0;
};

}  // namespace percepta::store

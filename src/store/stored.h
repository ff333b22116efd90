// The current rows of an array or of a job's folder, for those who only read them.
#pragma once

#include <mutex>

#include "base/error.h"
#include "store/errata.h"
#include "store/job.h"
#include "store/source.h"

namespace percepta::store {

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
  /// The moment that the row is in. An array checks the row against its line.
  virtual Source source_of(int64_t row) const = 0;
  /// All the rows of the input that the row is in.
  virtual Source input_of(int64_t row) const = 0;
  /// Every input, in the order of the rows. The first call reads all of an array's list.
  const std::vector<Source>& inputs() const;
  /// Fails if the row is damaged.
  virtual std::vector<float> vector_of(int64_t row) const = 0;

  /// Is given neighbouring rows. `values` is null for those of an input whose file is damaged.
  using Visit = std::function<void(int64_t first_row, int64_t count, const float* values)>;
  /// Visits one of `parts` shares of the rows, in blocks that stay in the cache.
  virtual void scan(int part, int parts, const Visit& visit) const = 0;
  /// Fails if any of a job's rows are damaged.
  virtual std::vector<float> read_all() const = 0;

  virtual ErrataCounts count_errata(const Model* model) const = 0;

 private:
  virtual std::vector<Source> list_inputs() const = 0;

  mutable std::mutex mutex_;
  mutable std::optional<std::vector<Source>> inputs_;
};

}  // namespace percepta::store

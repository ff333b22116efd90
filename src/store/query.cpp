#include "store/query.h"

#include <algorithm>
#include <cmath>

#include "store/cosine.h"

namespace percepta::store {
namespace {

std::vector<float> unit_vector_of(const Term& term, const Stored& stored, const std::string& path) {
  if (term.row) require_row(stored, *term.row);
  std::vector<float> vector = term.row ? stored.vector_of(*term.row) : term.vector;
  const int64_t width = stored.shape().width;
  // The vectors of an index that was made with fewer dimensions are the starts of whole ones.
  if (stored.settings().options.value("dimensions", Json()) == width && std::ssize(vector) > width)
    vector.resize(width);
  if (std::ssize(vector) != width) {
    throw Failure(Fault::kInput, path,
                  fmt::format("its vectors have {} numbers, but the query's has {}; encode the "
                              "inputs again with --pool",
                              width, vector.size()));
  }
  if (!normalize(vector))
    fail(Fault::kArgument, "the query's vector must be finite, and not all zeros");
  return vector;
}

/// Rows from all over the index, one after another.
std::vector<float> sample_of(const Stored& stored) {
  constexpr int64_t kSamples = 512;
  std::vector<float> sample;
  for (int64_t row = 0; row < stored.shape().rows; row += stored.shape().rows / kSamples + 1) {
    try {
      std::ranges::copy(stored.vector_of(row), std::back_inserter(sample));
    } catch (const Failure&) {
      continue;  // The search itself tells of damaged rows.
    }
  }
  return sample;
}

/// The standard deviation of the sample's cosines to the vector.
double spread_of(std::span<const float> vector, std::span<const float> sample) {
  constexpr double kLeast = 1e-4;  // A sample of one row, or of equal ones, has none.
  std::vector<float> scores(sample.size() / vector.size());
  cosines(vector, sample.data(), std::ssize(scores), scores.data());
  const double count = std::max<double>(static_cast<double>(scores.size()), 1);
  double mean = 0;
  double squares = 0;
  for (const float score : scores) mean += score / count;
  for (const float score : scores) squares += (score - mean) * (score - mean);
  return std::max(std::sqrt(squares / count), kLeast);
}

}  // namespace

void require_row(const Stored& stored, int64_t row) {
  if (row < 0 || row >= stored.shape().rows)
    fail(Fault::kArgument, "there is no row {}, since the index has {}", row, stored.shape().rows);
}

/// A picture's cosines to the rows vary several times as much as a text's, and in a plain sum would
/// drown them. So each term is divided by its spread. What is unwanted counts half, since the best
/// rows would otherwise be its opposites, whatever was wanted.
std::vector<float> direction_of(std::span<const Term> terms, const Stored& stored,
                                const std::string& path) {
  constexpr double kUnwanted = -0.5;
  if (std::ranges::all_of(terms, &Term::is_unwanted))
    fail(Fault::kArgument, "say what to look for, in words or with an image");
  if (terms.size() == 1) return unit_vector_of(terms.front(), stored, path);
  const std::vector<float> sample = sample_of(stored);
  std::vector<float> sum(stored.shape().width);
  for (const Term& term : terms) {
    const std::vector<float> vector = unit_vector_of(term, stored, path);
    const double weight = (term.is_unwanted ? kUnwanted : 1) / spread_of(vector, sample);
    for (size_t i = 0; i < sum.size(); ++i) sum[i] += static_cast<float>(weight * vector[i]);
  }
  if (!normalize(sum))
    fail(Fault::kArgument, "the query's terms cancel each other out; leave one out");
  return sum;
}

}  // namespace percepta::store

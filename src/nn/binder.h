#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/geometry.h"
#include "formats/model.h"
#include "graph/weight.h"

namespace percepta::nn {

using formats::Shape;
using graph::Weight;

/// What a tensor, or a level in its name, is called in each format. An empty one adds no level, and
/// one that ends in an underscore takes no dot after it, as in `in_proj_weight`.
struct Name {
  std::string gguf;
  std::string checkpoint;

  Name(const char* both) : Name(both, both) {}         // NOLINT(google-explicit-constructor)
  Name(const std::string& both) : Name(both, both) {}  // NOLINT(google-explicit-constructor)
  Name(int index) : Name(std::to_string(index)) {}     // NOLINT(google-explicit-constructor)
  Name(std::string in_gguf, std::string in_checkpoint)
      : gguf(std::move(in_gguf)), checkpoint(std::move(in_checkpoint)) {}
};

/// What a tensor is to its layer, which decides how narrowly it may be stored.
enum class Use {
  kProduct,  ///< A matrix that is multiplied as it lies.
  kKernel,   ///< One that is rearranged first, which llama.cpp cannot do in blocks.
  kOther,
};

struct Binding {
  formats::Tensor tensor;
  int64_t columns = 0;
  Use use = Use::kOther;
};
/// By the name that the tensor has, or would have, in a GGUF.
using Bindings = std::map<std::string, Binding>;

/// All its values, in rows of `columns`.
Weight weight_of(const formats::Tensor& tensor, int64_t columns);
/// How much less than floats the matrices take in their compact forms.
int64_t bytes_saved_if_compact(const Bindings& bindings);

/// The first few, and how many more there are.
std::string some_of(const std::vector<std::string>& items, size_t most);

/// A place among a model's tensor names; `binder / "attn" / "weight"` goes deeper.
///
/// Binding reads no numbers. A tensor that is missing or misshapen is noted and a stand-in given,
/// so that `finish` can name them all. Axes of length 1 never count, since converters disagree on
/// them. In a checkpoint, a leading `model.` and a `vision_model.` level may be there or not.
class Binder {
 public:
  explicit Binder(const formats::Model& model);

  Binder operator/(const Name& name) const;
  bool is_gguf() const;
  /// Says that this tensor, or all below this place, is passed over on purpose.
  void ignore() const;

  bool exists() const;
  /// Whether this is a layer: there is a `weight` below it.
  bool has_weight() const { return (*this / "weight").exists(); }
  /// The length of an axis, counted from the end if negative; 1 if there is none.
  int64_t axis(int index) const;
  /// How many rows of `columns` the tensor makes; at least 1.
  int64_t rows_of(int64_t columns) const;

  /// The tensor's values in rows of `columns`. It may also be stored with all its axes but the
  /// first run together.
  Weight tensor(const Shape& shape, int64_t columns, Use use = Use::kOther) const;
  Weight vector(int64_t length) const { return tensor({length}, length); }
  Weight matrix(int64_t rows, int64_t columns) const { return tensor({rows, columns}, columns); }
  /// One row of a table of any length.
  Weight row(int64_t index, int64_t columns) const;
  /// A [rows, columns] matrix that is stored as [columns, rows].
  Weight transposed(int64_t rows, int64_t columns) const;
  /// PyTorch's [outputs, channels, height, width], as a matrix over y, x and channel.
  Weight kernel(int64_t outputs, int64_t channels, Size size) const;

  /// Fails if anything that was asked for is wrong. Returns the number of values bound.
  int64_t finish(std::string_view family) const;
  const Bindings& bindings() const;
  /// What `row` has returned. The tables are the language model's, and so are not among the
  /// bindings.
  const std::vector<Weight>& table_rows() const;
  /// Whether the tensor that is stored under this name has been bound or ignored.
  bool accounts_for(const std::string& stored) const;
  /// Whether a tensor has been bound in the same outermost module of a checkpoint.
  bool has_read_beside(const std::string& stored) const;

 private:
  struct Ledger;

  const formats::Tensor* find() const;
  std::optional<std::string> stored_name() const;
  /// Null, with a note, unless it is there and fits.
  const formats::Tensor* require(const Shape& shape, int64_t columns, Use use) const;

  std::shared_ptr<Ledger> ledger_;
  std::string path_;
  std::string gguf_path_;
};

}  // namespace percepta::nn

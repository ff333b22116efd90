#include "nn/binder.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/numbers.h"
#include "nn/weights.h"

namespace percepta::nn {
namespace {

Shape squeezed(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

bool fits(const Shape& stored, const Shape& wanted) {
  const std::optional<int64_t> rest = checked_product(std::span(wanted).subspan(1));
  return squeezed(stored) == squeezed(wanted) ||
         (rest && squeezed(stored) == squeezed({wanted.front(), *rest}));
}

std::string some_of(const std::vector<std::string>& items) {
  constexpr size_t kMost = 20;
  if (items.size() <= kMost) return fmt::format("{}", fmt::join(items, ", "));
  return fmt::format("{} and {} more", fmt::join(items.begin(), items.begin() + kMost, ", "),
                     items.size() - kMost);
}

}  // namespace

Weight weight_of(const formats::Tensor& tensor, int64_t columns) {
  const auto read = [tensor, columns](int64_t first, int64_t count, float* out) {
    tensor.read(first * columns, count * columns, out);
  };
  const auto read_compact = [tensor, columns](int64_t first, int64_t count, std::byte* out) {
    tensor.read_compact(first * columns, count * columns, out);
  };
  return graph::make_weight({tensor.size() / columns,
                             columns,
                             read,
                             {for_rows_of(tensor.encoding->compact, columns), read_compact}});
}

int64_t bytes_saved_if_compact(const Bindings& bindings) {
  int64_t saved = 0;
  for (const auto& [name, binding] : bindings) {
    if (binding.use != Use::kProduct) continue;
    const formats::Tensor& tensor = binding.tensor;
    const Compact form = for_rows_of(tensor.encoding->compact, binding.columns);
    saved += bytes_of(Compact::kNone, tensor.size()) - bytes_of(form, tensor.size());
  }
  return saved;
}

struct Binder::Ledger {
  const formats::Model& model;
  std::set<std::string> asked;
  std::vector<std::string> missing;
  std::vector<std::string> wrong;
  int64_t values = 0;
  Bindings bindings;
};

Binder::Binder(const formats::Model& model) : ledger_(std::make_shared<Ledger>(Ledger{model})) {}

bool Binder::is_gguf() const { return ledger_->model.is_gguf(); }

Binder Binder::operator/(const Name& name) const {
  const auto extend = [](std::string& path, const std::string& level) {
    path += path.empty() || level.empty() ? level : '.' + level;
  };
  Binder deeper = *this;
  extend(deeper.path_, is_gguf() ? name.gguf : name.checkpoint);
  extend(deeper.gguf_path_, name.gguf);
  return deeper;
}

std::optional<std::string> Binder::stored_name() const {
  const formats::Model& model = ledger_->model;
  if (model.has_tensor(path_)) return path_;
  if (is_gguf()) return std::nullopt;
  const std::string outer = "model.";
  const std::string inner = "vision_model.";
  const std::string bare = path_.starts_with(outer) ? path_.substr(outer.size()) : path_;
  std::string flat = bare;
  if (const size_t at = flat.find(inner); at != std::string::npos) flat.erase(at, inner.size());
  for (const std::string& name : {bare, outer + bare, flat, outer + flat}) {
    if (model.has_tensor(name)) return name;
  }
  return std::nullopt;
}

bool Binder::exists() const { return stored_name().has_value(); }

const formats::Tensor* Binder::find() const {
  const std::optional<std::string> name = stored_name();
  return name ? ledger_->model.find_tensor(*name) : nullptr;
}

int64_t Binder::axis(int index) const {
  const formats::Tensor* tensor = find();
  if (tensor == nullptr) return 1;
  const int64_t axes = std::ssize(tensor->shape);
  const int64_t at = index < 0 ? axes + index : index;
  // An empty tensor may claim any length, which the file's size does not then bound.
  return at >= 0 && at < axes && tensor->size() > 0 ? tensor->shape[at] : 1;
}

int64_t Binder::rows_of(int64_t columns) const {
  const formats::Tensor* tensor = find();
  return tensor == nullptr ? 1 : std::max<int64_t>(1, tensor->size() / columns);
}

const formats::Tensor* Binder::require(const Shape& shape, int64_t columns, Use use) const {
  const formats::Tensor* tensor = find();
  const bool first_time = ledger_->asked.insert(path_).second;
  if (tensor == nullptr) {
    if (first_time) ledger_->missing.push_back(path_);
  } else if (tensor->encoding == nullptr) {
    ledger_->wrong.push_back(
        fmt::format("{} is in the unsupported {}", tensor->name, tensor->type_name));
  } else if (!fits(tensor->shape, shape) || tensor->size() == 0) {
    ledger_->wrong.push_back(
        fmt::format("{} is {} instead of {}", tensor->name, tensor->shape, shape));
  } else {
    if (first_time) ledger_->values += tensor->size();
    ledger_->bindings[gguf_path_] = {*tensor, columns, use};
    return tensor;
  }
  return nullptr;
}

Weight Binder::tensor(const Shape& shape, int64_t columns, Use use) const {
  const formats::Tensor* found = require(shape, columns, use);
  return found != nullptr ? weight_of(*found, columns) : filled(1, 1, 0);
}

Weight Binder::row(int64_t index, int64_t columns) const {
  const int64_t values_before = ledger_->values;
  const Weight table = matrix(std::max(axis(0), index + 1), columns);
  ledger_->values = values_before + columns;
  ledger_->bindings.erase(gguf_path_);
  return nn::rows_of(table, {index, 1});
}

Weight Binder::transposed(int64_t rows, int64_t columns) const {
  const formats::Tensor* found = require({columns, rows}, rows, Use::kKernel);
  if (found == nullptr) return filled(1, 1, 0);
  return graph::make_weight(
      {rows, columns, [tensor = *found, rows, columns](int64_t first, int64_t count, float* out) {
         std::vector<float> column(count);
         for (int64_t c = 0; c < columns; ++c) {
           tensor.read(c * rows + first, count, column.data());
           for (int64_t r = 0; r < count; ++r) out[r * columns + c] = column[r];
         }
       }});
}

Weight Binder::kernel(int64_t outputs, int64_t channels, Size size) const {
  const Weight stored =
      tensor({outputs, channels, size.height, size.width}, channels * size.area(), Use::kKernel);
  return size.area() == 1 ? stored : channels_last(stored, channels);
}

const Bindings& Binder::bindings() const { return ledger_->bindings; }

int64_t Binder::finish(std::string_view family) const {
  const auto& [model, asked, missing, wrong, values, bindings] = *ledger_;
  if (missing.empty() && wrong.empty()) return values;
  std::vector<std::string> problems;
  if (!missing.empty()) problems.push_back("it lacks " + some_of(missing));
  if (!wrong.empty()) problems.push_back(some_of(wrong));
  fail(Fault::kModel,
       "{}: the tensors do not fit its settings as a {} model: {}; download or convert it again",
       model.name(), family, fmt::join(problems, "; "));
}

}  // namespace percepta::nn

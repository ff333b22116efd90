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

constexpr std::string_view kOuter = "model.";
constexpr std::string_view kInner = "vision_model.";

std::string without_outer(const std::string& name) {
  return name.starts_with(kOuter) ? name.substr(kOuter.size()) : name;
}

std::string without_inner(std::string name) {
  if (const size_t at = name.find(kInner); at != std::string::npos) name.erase(at, kInner.size());
  return name;
}

std::string module_of(const std::string& name) {
  constexpr std::string_view kThinker = "thinker.";  // A whole model within Qwen's Omni ones.
  const std::string bare = without_outer(name);
  return bare.substr(0, bare.find('.', bare.starts_with(kThinker) ? kThinker.size() : 0));
}

/// The same for each spelling of a place, and the start of that of each place below it.
std::string canonical(const std::string& name) { return without_inner(without_outer(name)) + '.'; }

}  // namespace

std::string some_of(const std::vector<std::string>& items, size_t most) {
  if (items.size() <= most) return fmt::format("{}", fmt::join(items, ", "));
  return fmt::format("{} and {} more", fmt::join(std::span(items).first(most), ", "),
                     items.size() - most);
}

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
  std::vector<Weight> table_rows;
  std::set<std::string> read;  ///< By their stored names.
  std::set<std::string> modules;
  std::vector<std::string> ignored;
};

Binder::Binder(const formats::Model& model) : ledger_(std::make_shared<Ledger>(Ledger{model})) {}

bool Binder::is_gguf() const { return ledger_->model.is_gguf(); }

Binder Binder::operator/(const Name& name) const {
  const auto extend = [](std::string& path, const std::string& level) {
    path += path.empty() || level.empty() || path.back() == '_' ? level : '.' + level;
  };
  Binder deeper = *this;
  extend(deeper.path_, is_gguf() ? name.gguf : name.checkpoint);
  extend(deeper.gguf_path_, name.gguf);
  return deeper;
}

void Binder::ignore() const { ledger_->ignored.push_back(canonical(path_)); }

bool Binder::accounts_for(const std::string& stored) const {
  return ledger_->read.contains(stored) ||
         std::ranges::any_of(ledger_->ignored,
                             [name = canonical(stored)](const std::string& place) {
                               return name.starts_with(place);
                             });
}

bool Binder::has_read_beside(const std::string& stored) const {
  return ledger_->modules.contains(module_of(stored));
}

std::optional<std::string> Binder::stored_name() const {
  const formats::Model& model = ledger_->model;
  if (model.has_tensor(path_)) return path_;
  if (is_gguf()) return std::nullopt;
  const std::string outer(kOuter);
  const std::string bare = without_outer(path_);
  const std::string flat = without_inner(bare);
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
  if (tensor != nullptr) {
    ledger_->read.insert(tensor->name);
    ledger_->modules.insert(module_of(tensor->name));
  }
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
  // The table is the language model's, and so is the rest of its module.
  const int64_t values_before = ledger_->values;
  std::set<std::string> modules_before = ledger_->modules;
  const Weight table = matrix(std::max(axis(0), index + 1), columns);
  ledger_->values = values_before + columns;
  ledger_->modules = std::move(modules_before);
  ledger_->bindings.erase(gguf_path_);
  return ledger_->table_rows.emplace_back(nn::rows_of(table, {index, 1}));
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

const std::vector<Weight>& Binder::table_rows() const { return ledger_->table_rows; }

int64_t Binder::finish(std::string_view family) const {
  constexpr size_t kMostNamed = 20;
  const std::vector<std::string>& missing = ledger_->missing;
  const std::vector<std::string>& wrong = ledger_->wrong;
  if (missing.empty() && wrong.empty()) return ledger_->values;
  std::vector<std::string> problems;
  if (!missing.empty()) problems.push_back("it lacks " + some_of(missing, kMostNamed));
  if (!wrong.empty()) problems.push_back(some_of(wrong, kMostNamed));
  fail(Fault::kModel,
       "{}: the tensors do not fit its settings as a {} model: {}; download or convert it again",
       ledger_->model.name(), family, fmt::join(problems, "; "));
}

}  // namespace percepta::nn

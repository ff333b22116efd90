#include "store/take_up.h"

#include <numeric>

#include "base/error.h"
#include "store/migration.h"

namespace percepta::store {
namespace {

bool has_unit_length(const ArrayReader& array, int64_t row) {
  std::vector<float> values(array.shape().width);
  array.read(row, 1, values.data());
  return std::abs(std::inner_product(values.begin(), values.end(), values.begin(), 0.0) - 1) < 1e-3;
}

/// Returns nothing unless the rows are as they were written.
std::optional<std::vector<float>> read_intact(const ArrayReader& array, int64_t first_row,
                                              int64_t count) {
  const int64_t width = array.shape().width;
  std::vector<float> values(count * width);
  array.read(first_row, count, values.data());
  for (int64_t row = 0; row < count; ++row) {
    const std::span<const float> own = std::span(values).subspan(row * width, width);
    const ListLine line = array.line(first_row + row);
    if (line.checksum ? !line.matches(own) : looks_damaged(own, true)) return std::nullopt;
  }
  return values;
}

}  // namespace

void require_same_origin(const ArrayFiles& files, const ArrayReader& array, const Model& model,
                         const Json& options) {
  const JobSettings& stored = array.settings();
  const auto refuse = [&](const std::string& why) {
    throw Failure(Fault::kFile, files.array.string(), why + ", or choose another name for -o");
  };
  if (const std::string difference = difference_of_models(stored, model); !difference.empty()) {
    refuse(fmt::format("its vectors come from another model, {}: {}; use that model",
                       to_text(stored.model), difference));
  }
  Json stored_options = stored.options;
  if (stored.format_version == 1) {
    // Such a list has no options. Only normalizing shows in the vectors.
    stored_options = options;
    stored_options["normalize"] =
        has_unit_length(array, 0) || has_unit_length(array, array.shape().rows - 1);
  }
  if (const std::string difference =
          difference_of_options(stored_options, options, model.default_options());
      !difference.empty())
    refuse(fmt::format("its vectors were made with other options ({}); use the same", difference));
}

int64_t take_up(const ArrayReader& array, Manifest& manifest, RowFiles& files, bool adds_inputs,
                bool is_in_step) {
  const bool is_only_copy = !manifest.has_rows();
  int64_t taken = 0;
  int64_t damaged = 0;
  array.for_each_entry([&](Entry& listed, int64_t first_row) {
    const Entry* const known = manifest.find(listed.input);
    const bool has_rows = known != nullptr && known->rows;
    if (has_rows ? !known->rows->is_damaged : !adds_inputs) return;
    StoredRows rows = listed.rows.value();
    const std::optional<std::vector<float>> values = read_intact(array, first_row, rows.count);
    if (!values && has_rows) return;
    if (values) {
      // The job's own line says more than the list's, and so stays if it is of the same rows.
      const bool is_same = has_rows && known->rows->bytes() == rows.bytes() &&
                           (is_in_step || known->rows->checksum == checksum_of_rows(*values));
      if (is_same) rows = *known->rows;
      files.write(*values, rows);
    } else {
      rows.is_damaged = true;
      files.point_nowhere(rows);
    }
    ++(values ? taken : damaged);
    manifest.entry_of(listed.input).rows = std::move(rows);
    manifest.mark_changed();
  });
  if (is_only_copy && damaged > taken) throw array.mismatch();
  files.sync();
  return taken;
}

}  // namespace percepta::store

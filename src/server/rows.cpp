// A file's rows and their layout, as safetensors.
#include <fmt/format.h>

#include <charconv>

#include "base/bytes.h"
#include "server/routes.h"

namespace percepta::server {
namespace {

/// Takes the parameter that says which of its prompt's pictures the input is.
int take_number(Fields& query) {
  const auto field = query.extract("number");
  if (!field) return 0;
  const std::string& text = field.mapped();
  int number = -1;
  const char* const end = text.data() + text.size();
  if (std::from_chars(text.data(), end, number).ptr != end || number < 0)
    throw Refusal(kBadRequest, "the parameter number must be a whole number, from 0 on");
  return number;
}

std::string safetensors_of(const Rows& rows, const std::vector<int32_t>& positions,
                           const Json& layout) {
  const size_t middle = as_chars(rows.values).size();
  const auto tensor = [&](const char* type, int64_t width, size_t begin, size_t size) {
    return Json{
        {"dtype", type}, {"shape", {rows.count, width}}, {"data_offsets", {begin, begin + size}}};
  };
  std::string header =
      to_text({{"__metadata__", {{"layout", to_text(layout)}}},
               {"rows", tensor("F32", rows.width, 0, middle)},
               {"positions", tensor("I32", 3, middle, as_chars(positions).size())}});
  header.resize((header.size() + 7) / 8 * 8, ' ');
  std::string file(as_chars(std::vector<uint64_t>{header.size()}));
  file.reserve(file.size() + header.size() + middle + as_chars(positions).size());
  file.append(header).append(as_chars(rows.values)).append(as_chars(positions));
  return file;
}

}  // namespace

Reply encode_rows(const Served& model, const Request& request, Resources& resources) {
  if (request.header("content-type").starts_with("multipart/")) {
    throw Refusal(kUnsupportedType,
                  "send the file itself as the body, as `curl --data-binary @FILE` does");
  }
  Fields options = request.query;
  const int number = take_number(options);
  const Encoder encoder = [&] {
    try {
      return model.encoder.with_named(options);
    } catch (const Error& error) {
      throw Refusal(kBadRequest, error.what());
    }
  }();
  Batch batch(resources, request);
  batch.add_file("the body", encoder, request.body);
  Plan& plan = batch.plans().front();
  plan.set_number(number);
  const std::vector<Rows> rows = batch.encode();
  Json layout{{"model", model.name}, {"tower", tower_json(*plan.info().tower)}};
  layout.update(plan_json(plan));
  layout["warnings"] = batch.warnings();
  return {.body = safetensors_of(rows.front(), plan.positions(), layout),
          .type = "application/octet-stream",
          .claim = batch.claim()};
}

}  // namespace percepta::server

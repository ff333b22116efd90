// A file's rows and their layout, as safetensors.
#include <fmt/format.h>

#include <algorithm>

#include "cli/describe.h"
#include "cli/server/routes.h"

namespace percepta::cli::server {
namespace {

struct Query {
  InputOptions options;
  int number = 0;  ///< Of the picture within its prompt.
};

[[noreturn]] void refuse(const std::string& name, std::string_view why) {
  throw Refusal(kBadRequest, fmt::format("the parameter {}: {}", name, why));
}

double number_in(const std::string& name, const std::string& text) {
  const Json value = text.size() < 32 ? Json::parse(text, nullptr, false) : Json();
  if (!value.is_number() || value < 0 || value > INT32_MAX)
    refuse(name, "it must be a number, from 0 on");
  return value;
}

int integer_in(const std::string& name, const std::string& text) {
  const double value = number_in(name, text);
  if (value != static_cast<int>(value)) refuse(name, "it must be a whole number");
  return static_cast<int>(value);
}

bool flag_in(const std::string& name, const std::string& text) {
  if (text == "false" || text == "False" || text == "0") return false;
  if (text == "true" || text == "True" || text == "1" || text.empty()) return true;
  refuse(name, "it must be true or false");
}

Query query_of(const Fields& fields, const InputOptions& usual) {
  Query query{usual};
  InputOptions& options = query.options;
  const std::map<std::string, int*> integers{{"min_tokens", &options.min_tokens},
                                             {"max_tokens", &options.max_tokens},
                                             {"max_frames", &options.max_frames},
                                             {"number", &query.number}};
  for (const auto& [name, text] : fields) {
    if (integers.contains(name)) {
      *integers.at(name) = integer_in(name, text);
    } else if (name == "pool" || name == "normalize") {
      (name == "pool" ? options.pool : options.normalize) = flag_in(name, text);
    } else if (name == "fps") {
      options.fps = number_in(name, text);
    } else if (name == "track") {
      const auto* const track = std::ranges::find(kTracks, text);
      if (track == kTracks.end()) refuse(name, "it must be auto, video or sound");
      options.track = static_cast<percepta_track>(track - kTracks.begin());
    } else {
      refuse(name, "there is no such one; /openapi.json lists them");
    }
  }
  return query;
}

template <class T>
std::string_view bytes_of(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

std::string safetensors_of(const Rows& rows, const std::vector<int32_t>& positions,
                           const Json& layout) {
  const size_t middle = bytes_of(rows.values).size();
  const auto tensor = [&](const char* type, int64_t width, size_t begin, size_t size) {
    return Json{
        {"dtype", type}, {"shape", {rows.count, width}}, {"data_offsets", {begin, begin + size}}};
  };
  std::string header =
      to_text({{"__metadata__", {{"layout", to_text(layout)}}},
               {"rows", tensor("F32", rows.width, 0, middle)},
               {"positions", tensor("I32", 3, middle, bytes_of(positions).size())}});
  header.resize((header.size() + 7) / 8 * 8, ' ');
  std::string file(bytes_of(std::vector<uint64_t>{header.size()}));
  file.reserve(file.size() + header.size() + middle + bytes_of(positions).size());
  file.append(header).append(bytes_of(rows.values)).append(bytes_of(positions));
  return file;
}

}  // namespace

Reply encode_rows(const Served& model, const Request& request, Resources& resources) {
  if (request.header("content-type").starts_with("multipart/")) {
    throw Refusal(kUnsupportedType,
                  "send the file itself as the body, as `curl --data-binary @FILE` does");
  }
  const Query query = query_of(request.query, model.options);
  const Encoder encoder = [&] {
    try {
      return model.encoder.with(query.options);
    } catch (const Error& error) {
      throw Refusal(kBadRequest, error.what());
    }
  }();
  Batch batch(resources, request);
  batch.add_file("the body", encoder, request.body);
  Plan& plan = batch.plans().front();
  plan.set_number(query.number);
  const std::vector<Rows> rows = batch.encode();
  Json layout{{"model", model.name}, {"tower", tower_json(*plan.info().tower)}};
  layout.update(plan_json(plan));
  layout["warnings"] = batch.warnings();
  return {.body = safetensors_of(rows.front(), plan.positions(), layout),
          .type = "application/octet-stream",
          .claim = batch.claim()};
}

}  // namespace percepta::cli::server

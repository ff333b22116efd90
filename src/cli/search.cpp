// Ranks an index by words, by a picture, or by both.
#include <fmt/format.h>
#include <unistd.h>

#include "base/text.h"
#include "cli/console.h"
#include "cli/output.h"

namespace percepta::cli {
namespace {

std::vector<float> vector_of_file(const Encoder& encoder, const std::string& input) {
  const Plan plan = plan_input(encoder, input);
  if (plan.info().rows == 1) return plan.encode().values;
  throw Error(PERCEPTA_ERROR_INPUT,
              fmt::format("{}: it gives an embedding for each of its {}", input,
                          plan.info().page_count > 0
                              ? "pages; choose one with --pages"
                              : "moments; --like takes one image, or something shorter"));
}

/// Such as "  at 15:07, 3:20" or "  page 4, 12".
std::string moments_text(const Hit& hit) {
  std::string text;
  for (const Moment& moment : hit.moments) {
    if (!moment.time && moment.page == 0) break;
    text += !text.empty() ? ", " : moment.time ? "  at " : "  page ";
    text += moment.time ? as_clock(*moment.time) : std::to_string(moment.page);
  }
  return text;
}

/// Returns false for a name with a line break, which would pass for two files.
bool print_path(const std::string& path, bool ends_with_null) {
  if (!ends_with_null && path.find('\n') != std::string::npos) {
    print_error(fmt::format(
        "{}: its name has a line break, so it is left out; pass -0 to include it", path));
    return false;
  }
  const std::string shown = ::isatty(STDOUT_FILENO) != 0 ? printable(path) : path;
  std::fputs(shown.c_str(), stdout);
  std::fputc(ends_with_null ? '\0' : '\n', stdout);
  return true;
}

}  // namespace

int search(const Arguments& given) {
  Arguments arguments = given;
  if (arguments.words) arguments.texts = {*arguments.words};
  if (arguments.texts.empty() && arguments.inputs.empty())
    throw Error(PERCEPTA_ERROR_ARGUMENT, "say what to look for, in words or with --like");
  const Index index(arguments.index, print_log);
  if (arguments.model.empty()) arguments.model = index.info().model;
  arguments.options.named["pool"] = arguments.options.named["normalize"] = "true";
  arguments.options.named.emplace("prompt", "query");
  if (!arguments.picture.empty() && !lower_case(arguments.picture).ends_with(".png"))
    throw Error(PERCEPTA_ERROR_ARGUMENT, "--picture writes a PNG; give a name that ends in .png");
  protect_sources(arguments);
  const Encoder encoder = open_encoder(arguments);
  index.check_model(encoder);

  Query& query = arguments.query;
  for (const std::string& text : arguments.texts)
    query.wanted.push_back(encoder.plan_text(text).encode().values);
  for (const std::string& input : arguments.inputs)
    query.wanted.push_back(vector_of_file(encoder, input));
  for (const std::string& text : arguments.unwanted)
    query.unwanted.push_back(encoder.plan_text(text).encode().values);
  const bool is_words_alone = arguments.inputs.empty() && arguments.unwanted.empty();

  int status = 0;
  std::vector<int64_t> rows;
  for (const Hit& hit : index.search(encoder, query)) {
    rows.push_back(hit.row);
    if (arguments.json) {
      print_json(hit_json(hit, is_words_alone ? encoder.info().text : nullptr));
    } else if (arguments.prints_paths || arguments.ends_with_nulls) {
      status |= print_path(hit.input, arguments.ends_with_nulls) ? 0 : 1;
    } else {
      fmt::print("{:7.4f}  {}{}\n", hit.score, printable(hit.input), moments_text(hit));
    }
  }
  if (rows.empty()) print_error("no file in the index matches that folder, kind and date");
  if (!rows.empty() && !arguments.picture.empty()) index.draw(rows, arguments.picture);
  return status;
}

}  // namespace percepta::cli

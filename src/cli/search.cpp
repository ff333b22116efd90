// Ranks an index by the cosine of its vectors to a query's.
#include <fmt/format.h>

#include "cli/console.h"

namespace percepta::cli {

int search(const Arguments& given) {
  Arguments arguments = given;
  if (arguments.query) arguments.texts = {*arguments.query};
  if (arguments.texts.empty() && arguments.inputs.empty())
    throw Error(PERCEPTA_ERROR_ARGUMENT, "say what to look for, in words or with --like");
  const Index index(arguments.index, print_log);
  if (arguments.model.empty()) arguments.model = index.info().model;
  arguments.options.named["pool"] = arguments.options.named["normalize"] = "true";
  arguments.options.named.emplace("prompt", "query");
  const Encoder encoder = open_encoder(arguments);
  index.check_model(encoder);
  const Plan plan = plan_given(encoder, arguments).value();
  if (plan.info().rows != 1) {
    throw Error(PERCEPTA_ERROR_INPUT, fmt::format("{}: it gives a vector for each of its moments; "
                                                  "give --like one picture, or something shorter",
                                                  arguments.inputs.front()));
  }
  for (const Hit& hit : index.search(encoder, plan.encode().values, arguments.hits)) {
    if (arguments.json) {
      print_json(hit_json(hit, *plan.info().tower));
    } else {
      fmt::print("{:7.4f}  {}{}\n", hit.score, printable(hit.input),
                 hit.time ? fmt::format("  at {:.2f} s", *hit.time) : "");
    }
  }
  return 0;
}

}  // namespace percepta::cli

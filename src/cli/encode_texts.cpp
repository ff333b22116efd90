// The rows of several texts go into one file, in their order.
#include <fmt/format.h>

#include "base/stopwatch.h"
#include "cli/describe.h"
#include "cli/output.h"

namespace percepta::cli {

int encode_texts(const Arguments& arguments) {
  const auto refuse_if = [](bool applies, const char* why) {
    if (applies) throw Error(PERCEPTA_ERROR_ARGUMENT, why);
  };
  const std::string& output = arguments.output;
  refuse_if(names_folder(output) || arguments.prune,
            "texts cannot be stored in a job; name a file with -o");
  refuse_if(!arguments.picture.empty(), "a text cannot be drawn; leave --picture out");
  refuse_if(arguments.texts.size() > 1 && !output.empty() && !arguments.pools(),
            "several texts go into one file only with --pool");
  check_lone_output(arguments);
  const Encoder encoder = open_encoder(arguments);
  std::vector<Plan> plans;
  plans.reserve(arguments.texts.size());
  for (const std::string& text : arguments.texts) plans.push_back(encoder.plan_text(text));
  const Stopwatch since_start;
  const std::vector<Rows> results = Plan::encode_batch(plans, with_progress("encoding"));
  clear_progress();
  const double seconds = since_start.seconds() / static_cast<double>(plans.size());
  Rows all{.width = results.front().width};
  for (const Rows& rows : results) {
    all.count += rows.count;
    all.values.insert(all.values.end(), rows.values.begin(), rows.values.end());
  }
  if (!output.empty()) save(all[0], all.count, all.width, arguments);
  if (output == kStandardOutput) return 0;
  for (size_t i = 0; i < plans.size(); ++i) {
    if (arguments.json) {
      print_json(result_json({{"text", arguments.texts[i]}, {"output", output_json(output)}},
                             plans[i], encoder, arguments.values ? results[i][0] : nullptr));
    } else {
      print_summary(to_text(arguments.texts[i]), plans[i], seconds);
    }
  }
  if (arguments.json) return 0;
  output.empty() ? print_first_row(all[0], all.width)
                 : fmt::print("  wrote {}\n", printable(output));
  return 0;
}

}  // namespace percepta::cli

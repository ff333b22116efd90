// Ranks an index by the cosine of its vectors to a query's.
#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <unordered_set>

#include "cli/index.h"

namespace percepta::cli {
namespace {

void require_same_model(const Json& source, const Arguments& arguments, const Encoder& encoder) {
  if (source["fingerprint"] == fmt::format("{:016x}", encoder.fingerprint())) return;
  throw Error(PERCEPTA_ERROR_INPUT,
              fmt::format("{}: its vectors come from another model, {}; search with that",
                          arguments.index, to_text(source["model"])));
}

void print_hit(const Json& source, int64_t row, float score, const Plan& query, bool as_json) {
  if (!as_json) {
    const std::string time =
        source.contains("time") ? fmt::format("  at {:.2f} s", source["time"].get<double>()) : "";
    return fmt::print("{:7.4f}  {}{}\n", score, printable(input_in(source)), time);
  }
  Json hit = source;
  for (const char* key : {"model", "fingerprint"}) hit.erase(key);
  hit.update({{"row", row}, {"score", score}});
  if (const percepta_tower_info& tower = *query.info().tower; tower.logit_scale != 0)
    hit["logit"] = tower.logit_scale * score + tower.logit_bias;
  print_json(hit);
}

}  // namespace

int search(const Arguments& given) {
  if (given.texts.empty() && given.inputs.empty())
    throw Error(PERCEPTA_ERROR_ARGUMENT, "say what to look for, with --text or --like");
  const Index index(given.index);
  Arguments arguments = given;
  arguments.options.named["pool"] = arguments.options.named["normalize"] = "true";
  const Encoder encoder = open_encoder(arguments);
  require_same_model(index.source_of(0), arguments, encoder);
  const Plan plan = plan_given(encoder, arguments).value();
  if (plan.info().rows != 1) {
    throw Error(PERCEPTA_ERROR_INPUT,
                fmt::format("{}: a clip gives a vector for each frame; give --like one picture",
                            arguments.inputs.front()));
  }
  if (plan.info().width != index.width()) {
    throw Error(PERCEPTA_ERROR_INPUT,
                fmt::format("{}: its vectors have {} numbers, but the query's has {}; encode the "
                            "inputs again with --pool",
                            arguments.index, index.width(), plan.info().width));
  }
  const std::vector<float> scores = index.cosines_to(plan.encode().values, encoder.info().threads);

  // A heap, since a clip counts once, by its best frame, and so `hits` rows may not be enough.
  std::vector<int64_t> heap(scores.size());
  std::iota(heap.begin(), heap.end(), 0);
  const auto is_worse = [&](int64_t a, int64_t b) {
    return std::pair(scores[a], b) < std::pair(scores[b], a);
  };
  std::ranges::make_heap(heap, is_worse);
  std::unordered_set<std::string> clips;
  for (int hits = 0; hits < arguments.hits && !heap.empty(); heap.pop_back()) {
    std::ranges::pop_heap(heap, is_worse);
    const Json source = index.source_of(heap.back());
    if (source.contains("time") && !clips.insert(input_in(source)).second) continue;
    require_same_model(source, arguments, encoder);
    print_hit(source, heap.back(), scores[heap.back()], plan, arguments.json);
    ++hits;
  }
  return 0;
}

}  // namespace percepta::cli

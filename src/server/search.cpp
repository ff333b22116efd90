// The routes that answer questions about the index in JSON.
#include <fmt/format.h>

#include "server/inputs.h"
#include "server/routes.h"

namespace percepta::server {
namespace {

Query filters_of(const Json& body) {
  constexpr int kUsualHits = 10;
  constexpr int kMostHits = 10'000;
  const Json count = member(body, "k").is_null() ? Json(kUsualHits) : body["k"];
  if (!count.is_number_integer() || count < 1 || count > kMostHits)
    refuse("k", fmt::format("it must be a whole number from 1 to {}", kMostHits));
  const auto filter = [&](const char* key) {
    constexpr size_t kLongest = 4096;
    const std::string_view text = member(body, key).is_null() ? "" : string_in(body[key], key);
    if (text.size() > kLongest || text.find('\0') != std::string_view::npos)
      refuse(key, "it is too long, or has a null character");
    return std::string(text);
  };
  return {.count = count.get<size_t>(),
          .under = filter("under"),
          .kind = filter("kind"),
          .since = filter("since"),
          .until = filter("until")};
}

/// Adds a text or a file.
void add_term(Inputs& inputs, const Json& term, const std::string& name) {
  const Item item =
      item_in(string_in(term, name), name, Stated::kNothing, "search for other words");
  if (inputs.add(item).rows != 1)
    refuse(name, "it gives an embedding for each of its pages or moments; send one image");
}

/// Gives the file and each of its moments the id by which they are fetched.
Json with_ids(Json json, const Hit& file, const LiveIndex& index) {
  json["id"] = index.id_of(file, file.row);
  if (!json.contains("moments")) return json;
  for (Json& moment : json["moments"])
    moment["id"] = index.id_of(file, moment["row"].get<int64_t>());
  return json;
}

}  // namespace

Reply search_index(const Served& model, const Request& request, Resources& resources) {
  constexpr size_t kMostUnwanted = 16;
  Batch batch(resources, request);
  const Json body = parse_counted(request, batch);
  require_known_members(body, "the body",
                        {"input", "like", "not", "under", "kind", "since", "until", "k", "model"});
  Query query = filters_of(body);
  const Json& input = member(body, "input");
  const Json& like = member(body, "like");
  const Json& unwanted = member(body, "not");
  if (input.is_null() && like.is_null()) refuse("the body", "it must have input or like, or both");
  if (input.is_array()) refuse("input", "give one text or one image");
  if (unwanted.is_object() || unwanted.size() > kMostUnwanted)
    refuse("not", fmt::format("give a text, or a list of at most {}", kMostUnwanted));

  const Index index = model.index->current();
  const Encoder encoder = model.vectors.value().with_named({{"prompt", "query"}});
  Inputs inputs(encoder, batch);
  if (!input.is_null()) add_term(inputs, input, "input");
  if (!like.is_null() && is_data_url(string_in(like, "like"))) {
    add_term(inputs, like, "like");
  } else if (!like.is_null()) {
    const std::optional<Hit> file = model.index->find(index, string_in(like, "like"));
    if (!file)
      refuse("like", "it is neither a data URL nor the id of a current result; search again");
    query.like_row = file->row;
  }
  const size_t wanted_count = batch.plans().size();
  for (const Json& term : unwanted) add_term(inputs, term, "not");
  for (Rows& rows : batch.encode())
    (query.wanted.size() < wanted_count ? query.wanted : query.unwanted)
        .push_back(std::move(rows.values));

  const bool is_words_alone = !query.like_row && batch.plans().size() == 1 &&
                              batch.plans().front().info().modality == PERCEPTA_TEXT;
  const percepta_tower_info* const of_text = is_words_alone ? encoder.info().text : nullptr;
  Json reply{{"object", "list"}, {"data", Json::array()}, {"model", model.name}};
  const std::scoped_lock turn(model.index->searching());
  request.require_client();
  for (const Hit& hit : index.search(encoder, query))
    reply["data"].push_back(with_ids(hit_json(hit, of_text), hit, *model.index));
  if (!batch.warnings().empty()) reply["warnings"] = batch.warnings();
  return {.body = to_text(reply), .claim = batch.claim()};
}

Reply describe_index(const Served& model, const Request& /*request*/, Resources& /*resources*/) {
  Json summary = model.index->summary();
  summary["model"] = model.name;
  summary["takes_text"] = model.encoder.info().text != nullptr;
  return {to_text(summary)};
}

Reply list_duplicates(const Served& model, const Request& request, Resources& resources) {
  const auto claim = std::make_shared<Admission::Claim>(resources.admission);
  claim->add({.requests = 1});
  const std::scoped_lock turn(model.index->comparing());
  request.require_client();
  Json reply{{"object", "list"}, {"data", Json::array()}};
  for (const Duplicates& group :
       model.index->current().duplicates(0, [&](double /*done*/) { request.require_client(); })) {
    Json& files = reply["data"].emplace_back(duplicates_json(group))["files"];
    for (size_t i = 0; i < files.size(); ++i)
      files[i] = with_ids(files[i], group.files[i], *model.index);
  }
  return {.body = to_text(reply), .claim = claim};
}

}  // namespace percepta::server

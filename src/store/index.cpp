#include "store/index.h"

#include <algorithm>
#include <future>

#include "store/cosine.h"

namespace percepta::store {
namespace {

/// Checks some rows of an array against their lines: a few from all over, and those of no
/// direction.
void check_sample(const Stored& stored, std::span<const float> scores) {
  constexpr int64_t kSamples = 32;
  const int64_t rows = std::ssize(scores);
  for (int64_t row = 0; row < rows; row += rows / kSamples + 1) stored.source_of(row);
  auto zero = scores.begin();
  for (int64_t left = kSamples;
       left > 0 && (zero = std::find(zero, scores.end(), 0.0F)) != scores.end(); --left)
    stored.source_of(zero++ - scores.begin());
}

Loaded load_from(std::shared_ptr<const Stored> stored) {
  const auto [rows, width] = stored->shape();
  Loaded loaded{std::move(stored)};
  for (int64_t row = 0; row < rows; row += loaded.sources.back().rows)
    loaded.sources.push_back(loaded.stored->source_of(row));
  loaded.values = loaded.stored->read_all();
  return loaded;
}

}  // namespace

Index::Index(std::string path, Log log)
    : path_(std::move(path)),
      log_(std::move(log)),
      stamps_(stamps()),
      opened_(Stored::open(path_, log_)),
      searched_(opened_) {
  if (!opened_->settings().pools()) {
    throw Failure(Fault::kInput, path_,
                  "its rows are not pooled; encode the inputs with --pool, into another folder");
  }
  if (opened_->shape().rows == 0)
    throw Failure(Fault::kInput, path_, "it has no current vectors; run `percepta encode` again");
}

std::vector<Stamp> Index::stamps() const {
  const JobPlace place = JobPlace::of(path_);
  const auto stamp_of = [](const fs::path& path) {
    return Stamp::of(path.string(), Stamp::Writer::kThisJob);
  };
  if (!place.array || is_gone(place.array->list().string()))
    return {stamp_of(place.folder / Manifest::kName)};
  return {stamp_of(place.array->array), stamp_of(place.array->list())};
}

void Index::check_model(const Model& model) const {
  const JobSettings& settings = opened_->settings();
  // The settings for video only choose and size the frames, so they do not matter to a query.
  JobSettings of_pictures = settings;
  if (settings.format_version > 1 && !settings.towers.contains("picture"))
    of_pictures.towers["picture"] = settings.towers.value("video", Json::object());
  // One tower is enough to know the model by, and checking it reads all its weights.
  const bool has_pictures =
      settings.towers.contains("picture") || settings.towers.contains("video");
  const std::string difference = difference_of_models(
      of_pictures, model,
      std::array{has_pictures || !settings.towers.contains("sound") ? Kind::kPicture
                                                                    : Kind::kSound});
  if (!difference.empty()) {
    throw Failure(Fault::kInput, path_,
                  fmt::format("its vectors come from another model, {}: {}; search with that model",
                              to_text(settings.model), difference));
  }
  warn_of_errata(path_, *opened_, &model, log_);
}

std::vector<float> Index::scores_in(const Stored& stored, std::span<const float> query,
                                    int threads) const {
  std::vector<float> scores(stored.shape().rows);
  const auto score = [&](int64_t first_row, int64_t count, const float* values) {
    if (values == nullptr) {
      std::fill_n(&scores[first_row], count, kNoScore);
    } else {
      cosines(query, values, count, &scores[first_row]);
    }
  };
  std::vector<std::future<void>> parts(threads);
  for (int part = 0; part < threads; ++part)
    parts[part] = std::async(std::launch::async, [&, part] { stored.scan(part, threads, score); });
  for (std::future<void>& part : parts) part.get();
  check_sample(stored, scores);
  if (const int64_t lost = std::ranges::count(scores, kNoScore)) {
    log_(LogLevel::kWarning,
         fmt::format("{}: {} of its vectors are missing or damaged, and are not "
                     "searched; run `percepta encode` again",
                     path_, lost));
  }
  return scores;
}

std::shared_ptr<const Stored> Index::current() const {
  const std::scoped_lock lock(mutex_);
  return searched_;
}

void Index::with_rows(const std::function<void(const Stored&)>& read) const try {
  read(*current());
} catch (const Stored::Mismatch& mismatch) {
  const std::shared_ptr<const Stored> job = Stored::open_instead(path_, mismatch, log_);
  if (job->shape().width != opened_->shape().width ||
      job->settings().fingerprint != opened_->settings().fingerprint)
    throw;
  std::unique_lock lock(mutex_);
  searched_ = job;
  lock.unlock();
  read(*job);
}

std::vector<Hit> Index::search(const Query& query, int threads) const {
  query.filter.check();
  std::vector<Hit> hits;
  with_rows([&](const Stored& stored) {
    hits = rank(stored, scores_in(stored, direction_of(query.terms, stored, path_), threads),
                query.filter, query.count);
  });
  for (const Hit& hit : hits) {
    if (hit.front().source.fingerprint == opened_->settings().fingerprint) continue;
    throw Failure(Fault::kInput, path_,
                  fmt::format("row {} comes from another model than the first; encode the inputs "
                              "into one array",
                              hit.front().source.first_row));
  }
  return hits;
}

std::vector<Duplicates> Index::duplicates(const DuplicateSearch& search) const {
  std::vector<Duplicates> groups;
  with_rows([&](const Stored& stored) { groups = find_duplicates(stored, search); });
  return groups;
}

Loaded load(const std::string& path, const Log& log) try {
  return load_from(Stored::open(path, log));
} catch (const Stored::Mismatch& mismatch) {
  return load_from(Stored::open_instead(path, mismatch, log));
}

void warn_of_errata(const std::string& path, const Stored& stored, const Model* model,
                    const Log& log) {
  stored.count_errata(model).log(log, path, "run `percepta encode` again to correct them");
}

}  // namespace percepta::store

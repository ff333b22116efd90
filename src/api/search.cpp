// Reading and searching stored rows.
#include "api/guard.h"
#include "api/locate.h"
#include "api/options.h"
#include "api/store_model.h"
#include "percepta/store.h"
#include "store/index.h"

struct percepta_index {
  percepta_index(const std::string& path, percepta::Log log) : index(path, std::move(log)) {}

  percepta::store::Index index;
  percepta_index_info info{};
  // Checking a model reads its weights, so the last one that passed is remembered.
  mutable std::mutex mutex;
  mutable std::weak_ptr<const percepta::runtime::Encoder> checked;
};

namespace percepta::api {
namespace {

struct OwningFound : percepta_found {
  std::vector<store::Source> owned_sources;
  std::vector<percepta_source> raw_sources;
  std::vector<float> owned_values;

  OwningFound(std::vector<store::Source> all, std::vector<float> floats)
      : percepta_found{}, owned_sources(std::move(all)), owned_values(std::move(floats)) {
    for (const store::Source& source : owned_sources)
      raw_sources.push_back(
          {source.input.c_str(), source.first_row, source.rows, source.time.value_or(-1)});
    sources = raw_sources.data();
    source_count = raw_sources.size();
    values = owned_values.data();
  }
};

void check_model(const percepta_index& handle, std::shared_ptr<const View> view) {
  const std::scoped_lock lock(handle.mutex);
  if (handle.checked.lock().get() == &view->encoder()) return;
  if (runtime::InputOptions options = view->options(); !std::exchange(options.pool, true))
    view = view->with(options);
  handle.index.check_model(StoreModel(view));
  handle.checked = view->shared_encoder();
}

/// Format 1 does not say which family made its rows, but the model does, if it is still on this
/// machine. Nothing is downloaded, and no weight is read.
std::optional<StoreModel> model_for_errata(const store::JobSettings& settings) try {
  if (settings.format_version > 1) return std::nullopt;
  std::optional<StoreModel> found;
  const runtime::Options options{
      .device = "reference", .logs_input_warnings = false, .allows_unused = true};
  runtime::InputOptions of_inputs;
  for (const char* key : {"min_tokens", "max_tokens", "pool"}) {
    if (settings.options.contains(key)) of_inputs.set(key, store::to_text(settings.options[key]));
  }
  with_local_model(settings.model, [&](const formats::Model& model) {
    found.emplace(
        std::make_shared<const View>(std::make_shared<const runtime::Encoder>(model, options),
                                     of_inputs, frontends::InputLimits()));
  });
  return found;
} catch (const Failure&) {
  return std::nullopt;
}

}  // namespace
}  // namespace percepta::api

using namespace percepta;       // NOLINT(google-build-using-namespace)
using namespace percepta::api;  // NOLINT(google-build-using-namespace)

void percepta_found_free(const percepta_found* found) {
  delete static_cast<const OwningFound*>(found);
}

percepta_status percepta_read_stored(const char* path, percepta_log log, void* user,
                                     const percepta_found** found) {
  return guarded([&] {
    *required(found, "found") = nullptr;
    store::Loaded loaded = store::load(required(path, "path"), log_of(log, user));
    const std::optional<StoreModel> model = model_for_errata(loaded.stored->settings());
    warn_of_errata(path, *loaded.stored, model ? &*model : nullptr, log_of(log, user));
    auto result =
        std::make_unique<OwningFound>(std::move(loaded.sources), std::move(loaded.values));
    result->rows = loaded.stored->shape().rows;
    result->width = loaded.stored->shape().width;
    *found = result.release();
  });
}

percepta_status percepta_index_open(const char* path, percepta_log log, void* user,
                                    percepta_index** index) {
  return guarded([&] {
    *required(index, "index") = nullptr;
    auto handle = std::make_unique<percepta_index>(required(path, "path"), log_of(log, user));
    const store::Stored& stored = handle->index.as_opened();
    handle->info = {stored.settings().model_to_open().c_str(), stored.shape().rows,
                    stored.shape().width};
    *index = handle.release();
  });
}

void percepta_index_close(percepta_index* index) { delete index; }

const percepta_index_info* percepta_index_describe(const percepta_index* index) {
  return index != nullptr ? &index->info : nullptr;
}

percepta_status percepta_index_has_changed(const percepta_index* index, int32_t* has_changed) {
  return guarded([&] {
    *required(has_changed, "has_changed") = required(index, "index")->index.has_changed() ? 1 : 0;
  });
}

percepta_status percepta_index_check(const percepta_index* index, const percepta_encoder* encoder) {
  return guarded(
      [&] { check_model(*required(index, "index"), required(encoder, "encoder")->view); });
}

percepta_status percepta_index_search(const percepta_index* index, const percepta_encoder* encoder,
                                      const float* query, size_t width, size_t count,
                                      const percepta_found** found) {
  return guarded([&] {
    *required(found, "found") = nullptr;
    check_model(*required(index, "index"), required(encoder, "encoder")->view);
    const std::vector<store::Hit> hits = index->index.search(
        {required(query, "query"), width}, static_cast<int64_t>(std::min<size_t>(count, INT64_MAX)),
        encoder->view->info().threads);
    std::vector<store::Source> sources;
    sources.reserve(hits.size());
    for (const store::Hit& hit : hits) sources.push_back(hit.source);
    auto result = std::make_unique<OwningFound>(std::move(sources), std::vector<float>());
    for (size_t i = 0; i < hits.size(); ++i) result->raw_sources[i].score = hits[i].score;
    *found = result.release();
  });
}

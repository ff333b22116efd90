// Reading and searching stored rows.
#include "api/cancellable.h"
#include "api/guard.h"
#include "api/locate.h"
#include "api/options.h"
#include "api/store_model.h"
#include "base/parallel.h"
#include "percepta/store.h"
#include "store/contact_sheet.h"
#include "store/index.h"
#include "store/viewer.h"

struct percepta_index {
  percepta_index(const std::string& path, percepta::Log of_index)
      : log(std::move(of_index)), index(path, log) {}

  percepta::Log log;
  percepta::store::Index index;
  percepta_index_info info{};
  // Checking a model reads its weights, so the last one that passed is remembered.
  mutable std::mutex mutex;
  mutable std::weak_ptr<const percepta::runtime::Encoder> checked;
};

namespace percepta::api {
namespace {

/// A source, with what the call that found it says of it.
struct FoundSource {
  store::Source source;
  float score = 0;
  size_t group = 0;
  store::Likeness likeness{};
};

struct OwningFound : percepta_found {
  std::vector<FoundSource> owned_sources;
  std::vector<percepta_source> raw_sources;
  std::vector<float> owned_values;

  explicit OwningFound(std::vector<FoundSource> all, std::vector<float> floats = {})
      : percepta_found{}, owned_sources(std::move(all)), owned_values(std::move(floats)) {
    for (const auto& [source, score, group, likeness] : owned_sources) {
      raw_sources.push_back({source.input.c_str(), source.first_row, source.rows,
                             source.time.value_or(-1), score, source.page, source.kind_name(),
                             source.date.c_str(), source.sha256.c_str(), source.bytes, group,
                             static_cast<percepta_likeness>(likeness)});
    }
    sources = raw_sources.data();
    source_count = raw_sources.size();
    values = owned_values.data();
  }
};

std::vector<FoundSource> each_in_a_group(std::vector<store::Source> sources) {
  std::vector<FoundSource> all;
  all.reserve(sources.size());
  for (store::Source& source : sources) all.push_back({std::move(source), 0, all.size()});
  return all;
}

store::Query query_of(const percepta_query& given) {
  constexpr size_t kUsualCount = 10;
  const auto text_of = [](const char* text) { return text != nullptr ? text : ""; };
  store::Query query{
      .filter = {text_of(given.under), text_of(given.kind), text_of(given.since),
                 text_of(given.until)},
      .count = static_cast<int64_t>(given.count == 0 ? kUsualCount
                                                     : std::min<size_t>(given.count, INT64_MAX))};
  for (size_t i = 0; i < given.term_count; ++i) {
    const auto [vector, width, row, is_unwanted] = required(given.terms, "terms")[i];
    query.terms.push_back(vector != nullptr
                              ? store::Term{{vector, vector + width}, {}, is_unwanted != 0}
                              : store::Term{{}, row, is_unwanted != 0});
  }
  return query;
}

store::Source source_at(const percepta_index* index, int64_t row) {
  const std::shared_ptr<const store::Stored> stored = required(index, "index")->index.current();
  require_row(*stored, row);
  return stored->source_of(row);
}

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
    auto result = std::make_unique<OwningFound>(each_in_a_group(std::move(loaded.sources)),
                                                std::move(loaded.values));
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
                                      const percepta_query* query, const percepta_found** found) {
  return guarded([&] {
    *required(found, "found") = nullptr;
    check_model(*required(index, "index"), required(encoder, "encoder")->view);
    std::vector<store::Hit> hits = index->index.search(
        query_of(current_version_of(required(query, "query"))), encoder->view->info().threads);
    std::vector<FoundSource> all;
    for (size_t group = 0; group < hits.size(); ++group) {
      for (auto& [source, score] : hits[group]) all.push_back({std::move(source), score, group});
    }
    *found = new OwningFound(std::move(all));
  });
}

percepta_status percepta_index_duplicates(const percepta_index* index, float similar,
                                          const percepta_hooks* hooks,
                                          const percepta_found** found) {
  return guarded([&] {
    *required(found, "found") = nullptr;
    const auto progress = [own = current_version_of(hooks)](double done) {
      if (own.progress != nullptr && own.progress(done, own.user) != 0)
        fail(Fault::kCancelled, "the search for duplicates was cancelled");
    };
    std::vector<store::Duplicates> groups =
        required(index, "index")->index.duplicates({similar, default_thread_count(), progress});
    std::vector<FoundSource> all;
    for (size_t group = 0; group < groups.size(); ++group) {
      for (auto& [source, score] : groups[group].files)
        all.push_back({std::move(source), score, group, groups[group].likeness});
    }
    *found = new OwningFound(std::move(all));
  });
}

percepta_status percepta_index_inputs(const percepta_index* index, const percepta_found** found) {
  return guarded([&] {
    *required(found, "found") = nullptr;
    *found = new OwningFound(each_in_a_group(required(index, "index")->index.current()->inputs()));
  });
}

percepta_status percepta_index_source(const percepta_index* index, int64_t row,
                                      const percepta_found** found) {
  return guarded([&] {
    *required(found, "found") = nullptr;
    *found = new OwningFound({{source_at(index, row)}});
  });
}

percepta_status percepta_index_preview(const percepta_index* index, int64_t row, int32_t side,
                                       void (*take)(const void*, size_t, void*), void* user) {
  return percepta_index_preview_with_hooks(index, row, side, nullptr, take, user);
}

percepta_status percepta_index_preview_with_hooks(const percepta_index* index, int64_t row,
                                                  int32_t side, const percepta_hooks* hooks,
                                                  void (*take)(const void*, size_t, void*),
                                                  void* user) {
  return guarded([&] {
    if (side < 1) fail(Fault::kArgument, "a preview's side is {}, but must be at least 1", side);
    const store::Source source = source_at(index, row);
    std::string jpeg;
    run_cancellable(source.input, current_version_of(hooks), {},
                    [&](const CancelFlag& is_cancelled) {
                      jpeg = io::encode_jpeg(with_input_name(source.input, [&] {
                        return store::Viewer(source, is_cancelled)
                            .at(source.page, source.time.value_or(0), side);
                      }));
                    });
    required(take, "take")(jpeg.data(), jpeg.size(), user);
  });
}

percepta_status percepta_index_draw(const percepta_index* index, const int64_t* rows, size_t count,
                                    const char* path) {
  return guarded([&] {
    std::vector<store::Source> moments;
    moments.reserve(count);
    for (size_t i = 0; i < count; ++i)
      moments.push_back(source_at(index, required(rows, "rows")[i]));
    // The sheet may be written among the photos, but never over one of them.
    const std::filesystem::path output = required(path, "path");
    if (!store::is_gone(path)) {
      std::error_code ignored;
      for (const store::Source& file : required(index, "index")->index.current()->inputs()) {
        if (std::filesystem::equivalent(output, file.input, ignored))
          throw Failure(Fault::kArgument, path,
                        "writing there would destroy a file of the index; choose another name");
      }
    }
    write_file(output,
               {io::encode_png(draw_contact_sheet(moments, required(index, "index")->log))});
  });
}

#include "families/towers.h"

#include <algorithm>
#include <cmath>

#include "families/unused_parts.h"

namespace percepta::families {
namespace {

class Pooled : public Network {
 public:
  Pooled(std::shared_ptr<const Family> family, Pooling pooling)
      : family_(std::move(family)), pooling_(std::move(pooling)) {}

  Traits traits() const override { return {.width = pooling_.width}; }
  PieceRows rows_of(const Piece& /*piece*/) const override { return {.before = 1}; }
  Value forward(Graph& graph, Pieces pieces) const override {
    return pooling_.apply(family_->forward(graph, pieces), pieces);
  }

 private:
  std::shared_ptr<const Family> family_;
  Pooling pooling_;
};

/// An RMS norm whose gain is 1 / √width leaves unit length.
Pooling at_unit_length(Pooling pooling) {
  const int64_t width = pooling.width;
  const nn::Norm norm({.kind = NormKind::kRms,
                       .epsilon = 1e-24F,
                       .gain = nn::filled(1, width, 1 / std::sqrt(static_cast<float>(width)))});
  return {width, [norm, pool = std::move(pooling.apply)](Value rows, Pieces pieces) {
            return norm(pool(rows, pieces));
          }};
}

Pooling cut_to(int64_t width, const Pooling& pooling) {
  return {width, [width, pool = pooling.apply](Value rows, Pieces pieces) {
            return slice(pool(rows, pieces), 0, width);
          }};
}

const Registered* family_of(const Source& source, Registry families) {
  const Registered* found = nullptr;
  for (const Registered& family : families) {
    if (family.entry->kind != source.kind || !family.entry->matches(source)) continue;
    if (found != nullptr) {
      fail(Fault::kModel,
           "{}: it looks like both a {} and a {} model, so either could give wrong rows; download "
           "or convert it again",
           source.model.name(), found->entry->name, family.entry->name);
    }
    found = &family;
  }
  return found;
}

/// A head that is missing or damaged matters only to those who ask for it.
void bind_pooling(Tower& tower, const Source& source) try {
  std::optional<Pooling> pooling = tower.family->bind_pooling(source);
  if (!pooling) return;
  const int64_t parameters = source.weights.finish(tower.name);
  const auto outputs_of = [&](const Pooling& head) -> PooledOutputs {
    const auto output_of = [&](const Pooling& any) -> Output {
      return {std::make_shared<Pooled>(tower.family, any), parameters, source.weights.bindings()};
    };
    return {output_of(head), output_of(at_unit_length(head))};
  };
  tower.pooled[pooling->width] = outputs_of(*pooling);
  for (const int64_t width : pooling->shorter_widths)
    tower.pooled[width] = outputs_of(cut_to(width, *pooling));
} catch (const Failure& failure) {
  if (failure.fault() == Fault::kCancelled) throw;
  tower.pooling_failure = std::current_exception();
}

/// Likewise, a fault in the settings for video leaves pictures alone.
void bind_video(Tower& tower, const Source& source) try {
  tower.video = tower.family->bind_video(source);
} catch (const Failure& failure) {
  if (failure.fault() != Fault::kModel) throw;
  tower.video_failure = std::current_exception();
}

Tower bind_tower(const Source& source, const Registered& family) {
  formats::SettingsLog& log = source.model.settings_log();
  log.start();
  Tower tower{source.kind, family.entry->name, family.entry->llama_cpp, family.entry->make(source)};
  tower.rows = {tower.family, source.weights.finish(tower.name), source.weights.bindings()};
  tower.table_rows = source.weights.table_rows();
  bind_pooling(tower, source);
  // Making a source reads the settings that name the tower's type, so that the log has them too.
  [[maybe_unused]] const Source again(source.model, source.kind);
  tower.settings_read = log.finish();
  log.start();
  bind_video(tower, source);
  tower.video_settings_read = log.finish();
  return tower;
}

[[noreturn]] void refuse_model(const formats::Model& model, const Towers& unknown) {
  const Settings& settings = model.settings();
  if (model.is_gguf() && unknown.empty()) {
    fail(Fault::kModel,
         "{}: this GGUF of architecture '{}' has no vision or audio tower; for a language model, "
         "give the mmproj file that comes with it",
         model.name(), settings.text("general.architecture", ""));
  }
  if (!model.has_config()) {
    fail(Fault::kModel,
         "{}: there is no config.json, so this is not a checkpoint; for a GGUF, name the file "
         "itself (on the hub, owner/name:file.gguf)",
         model.name());
  }
  if (!model.is_gguf() && !settings.has("model_type")) {
    fail(Fault::kModel,
         "{}: its config.json names no model_type; give a checkpoint of transformers, OpenCLIP or "
         "timm, or a GGUF",
         model.name());
  }
  fail(Fault::kModel,
       "{}: the {} '{}' is not a family that Percepta supports; `percepta families` lists them",
       model.name(), model.is_gguf() ? "projector type" : "model type",
       model.is_gguf() ? unknown.front().name : settings.text("model_type"));
}

void check_unused(const Source& source, std::span<const Source> all, Tower& tower, bool is_first,
                  const BindOptions& options) {
  const std::string unused = unused_parts_of(source, all, is_first);
  if (unused.empty()) return;
  const std::string cause = fmt::format("{}: a {} model does not use {}, so its rows may be wrong",
                                        source.model.name(), tower.name, unused);
  if (!options.allows_unused) {
    fail(Fault::kModel,
         "{}; it may be a newer model, or wrongly converted, so try a newer Percepta, convert it "
         "again, or pass --allow-unused",
         cause);
  }
  tower.has_unused_parts = true;
  options.log(LogLevel::kWarning, cause);
}

/// Leaves the tower out if `step` finds fault with the model, and keeps the reason.
template <class Step>
void try_for_tower(const Source& source, Tower& tower, const Step& step) try {
  step();
} catch (const Failure& failure) {
  const bool is_the_towers = source.kind == TowerKind::kText ? failure.fault() != Fault::kCancelled
                                                             : failure.fault() == Fault::kModel;
  if (!is_the_towers) throw;
  tower = {.kind = source.kind, .name = source.type, .failure = std::current_exception()};
}

/// A tower for pictures or sound that failed to bind fails the model, unless the caller allows
/// unused parts and another such tower can run.
void report_failures(const formats::Model& model, const Towers& towers,
                     const BindOptions& options) {
  const auto takes_files = [](const Tower& tower) {
    return tower.family && tower.kind != TowerKind::kText;
  };
  for (const Tower& tower : towers) {
    if (!tower.failure || tower.kind == TowerKind::kText) continue;
    if (std::ranges::none_of(towers, takes_files)) std::rethrow_exception(tower.failure);
    const std::string cause = message_of(tower.failure);
    const std::string_view kind = info_of(tower.kind).name;
    if (!options.allows_unused)
      fail(Fault::kModel, "{} (or pass --allow-unused to run without its {} tower)", cause, kind);
    options.log(LogLevel::kWarning, fmt::format("{} (so its {} tower is left out)", cause, kind));
  }
  if (std::ranges::none_of(towers, [](const Tower& tower) { return tower.family != nullptr; }))
    refuse_model(model, towers);
}

}  // namespace

Towers bind_towers(const formats::Model& model, const BindOptions& options) {
  std::vector<Source> sources;
  Towers towers;
  const auto shared_parts = std::make_shared<SharedParts>();
  for (const TowerKindInfo& info : kTowerKinds) {
    const Source source(model, info.kind, shared_parts);
    // Matching gets a source of its own, since a key that a match looks at has not been used.
    const Registered* family = family_of({model, info.kind}, options.families);
    if (family == nullptr && !source.is_declared()) continue;
    sources.push_back(source);
    Tower& tower = towers.emplace_back(Tower{source.kind, source.type});
    if (family != nullptr)
      try_for_tower(source, tower, [&] { tower = bind_tower(source, *family); });
  }
  report_failures(model, towers, options);
  for (size_t i = 0; i < towers.size(); ++i) {
    const auto check = [&] { check_unused(sources[i], sources, towers[i], i == 0, options); };
    if (!towers[i].family) continue;
    towers[i].kind == TowerKind::kText ? try_for_tower(sources[i], towers[i], check) : check();
  }
  return towers;
}

}  // namespace percepta::families

#include "store/job.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "store/migration.h"
#include "store/relocation.h"
#include "store/take_up.h"

namespace percepta::store {
namespace {

template <class Predicate>
std::vector<fs::path> files_below(const fs::path& folder, const Predicate& is_wanted) {
  std::vector<fs::path> found;
  for (const fs::path& path :
       fs::recursive_directory_iterator(folder, fs::directory_options::skip_permission_denied)) {
    if (is_wanted(path)) found.push_back(path);
  }
  return found;
}

/// Whether the job has yet to leave a line or rows, and so may still change its settings.
bool is_unused(const fs::path& folder) {
  const auto holds_rows = [](const fs::path& file) {
    return file.extension() == ".npy" || file.extension() == ".safetensors";
  };
  std::error_code is_missing;
  return (fs::file_size(folder / Manifest::kName, is_missing) == 0 || is_missing) &&
         files_below(folder, holds_rows).empty();
}

/// Whether job.json is missing, or only the start of Percepta's, as a full disk could leave
/// format 1.
bool may_replace_settings(const fs::path& folder) {
  constexpr std::string_view kStart = "{\n \"format_version\"";
  const fs::path path = folder / JobSettings::kName;
  return is_gone(path.string()) || kStart.starts_with(read_file(path).substr(0, kStart.size()));
}

bool has_manifest(const fs::path& folder) {
  std::error_code is_missing;
  return fs::file_size(folder / Manifest::kName, is_missing) > 0 && !is_missing;
}

/// A damaged array is a failure only if no job can write it again.
std::optional<ArrayReader> open_array(const JobPlace& place) try {
  if (!place.array || is_gone(place.array->array.string()) || !place.array->has_list()) return {};
  return std::optional<ArrayReader>(std::in_place, *place.array);
} catch (const Failure& failure) {
  if (failure.fault() != Fault::kInput) throw;
  if (has_manifest(place.folder)) return std::nullopt;
  throw Failure(Fault::kFile, place.array->array.string(),
                fmt::format("its embeddings cannot be imported into a new job, and would be lost "
                            "({}); remove it and its list, or choose another name for -o",
                            failure.cause()));
}

Json options_of(const Model& model, const JobPlace& place, const std::string& format) {
  Json options{{"format", place.array ? "packed" : format.empty() ? "npy" : format}};
  options.update(model.options());
  return options;
}

/// Makes the job's folder, unless that would leave one beside an array that is then refused.
const fs::path& prepare_folder(const Model& model, const JobPlace& place) {
  std::error_code error;
  if (place.array && !place.array->has_list() && !is_gone(place.array->list().string()) &&
      fs::file_size(place.array->list(), error) > 0) {
    throw Failure(
        Fault::kArgument, place.array->list().string(),
        "the list of inputs would replace this file; move it, or choose another name for -o");
  }
  if (!is_gone(place.folder.string())) return place.folder;
  const std::optional<ArrayReader> array = open_array(place);
  if (array) require_same_origin(*place.array, *array, model, options_of(model, place, ""));
  fs::create_directories(place.folder, error);  // Opening the manifest names the cause.
  // The folder gets a copy of the array's vectors, and so is kept from those who may not read them.
  using enum fs::perms;
  for (const auto& [read, all] : {std::pair(group_read, group_all), {others_read, others_all}}) {
    if (array && (fs::status(place.array->array).permissions() & read) == none)
      fs::permissions(place.folder, all, fs::perm_options::remove, error);
  }
  return place.folder;
}

}  // namespace

JobPlace JobPlace::of(const std::string& output) {
  std::error_code ignored;
  if (!output.ends_with(".npy") || fs::is_directory(output, ignored)) return {output};
  const ArrayFiles files = ArrayFiles::at(output);
  return {files.job(), files};
}

std::optional<JobSettings> JobPlace::stored_settings() const {
  std::optional<JobSettings> settings = JobSettings::read(folder);
  if (settings && !is_unused(folder)) return settings;
  const std::optional<ArrayReader> reader = open_array(*this);
  return reader ? std::optional(reader->settings()) : std::nullopt;
}

Job::Job(const Model& model, JobPlace place, const std::string& format, Log log)
    : model_(model),
      place_(std::move(place)),
      log_(std::move(log)),
      manifest_(prepare_folder(model, place_), Manifest::Access::kWrite) {
  const std::optional<ArrayReader> array = open_array(place_);
  const Json options = options_of(model, place_, format);
  read_settings(options, array);
  for (const fs::path& draft : files_below(place_.folder, Draft::is_one)) fs::remove(draft);
  const bool is_in_step =
      array && settings_.format_version == 1 && array->settings().format_version == 1 &&
      os::status_of(place_.folder / Manifest::kName).value().modified <= array->modified();
  manifest_.read();
  files_.emplace(place_.folder, manifest_, options["format"], settings_.pools());
  verify_rows(array, is_in_step);
  relocate(manifest_, settings_, location_of(place_.shown()));

  if (std::exchange(settings_.format_version, JobSettings::kFormatVersion) == 1)
    settings_.towers = Json::object();
  for (Entry& entry : manifest_.entries()) {
    if (!entry.rows) continue;
    if (!entry.rows->kind) {
      entry.rows->kind = infer_kind(entry, &model);
      manifest_.mark_changed();
    }
    const Kind kind = *entry.rows->kind;
    if (!settings_.towers.contains(name_of(kind)) && !model.family(kind).empty())
      settings_.towers[name_of(kind)] = model.identity(kind);
  }
  settings_.model = model.name();
  settings_.model_path = model.path();
  settings_.fingerprint = to_hex(model.fingerprint());
  settings_.options = options;
  // A manifest never has lines without a job.json, and is migrated before its job.json is.
  if (!manifest_.has_lines()) save_settings();
  manifest_.save();
  save_settings();
}

void Job::read_settings(const Json& options, const std::optional<ArrayReader>& array) {
  const auto refuse = [&](const std::string& why) {
    throw Failure(Fault::kFile, place_.shown().string(), why + ", or choose another name for -o");
  };
  std::optional<JobSettings> stored = JobSettings::read(place_.folder);
  const bool is_replaceable = stored || may_replace_settings(place_.folder);
  const bool is_new = stored ? is_unused(place_.folder) : !manifest_.has_lines();
  const bool has_copy = array && array->settings().format_version > 1;
  if (!is_replaceable || !(stored || is_new || has_copy))
    refuse("its job.json is missing, invalid or not Percepta's; restore it");

  if (stored && !is_new) {
    if (const std::string difference = difference_of_models(*stored, model_); !difference.empty()) {
      refuse(fmt::format("its rows come from another model, {}: {}; use that model",
                         to_text(stored->model), difference));
    }
    if (stored->format_version == 1) adopt_new_options(stored->options, options);
    if (const std::string difference =
            difference_of_options(stored->options, options, model_.default_options());
        !difference.empty())
      refuse(fmt::format("its rows were made with other options ({}); use the same", difference));
    settings_ = *std::move(stored);
  } else if (has_copy) {
    settings_ = array->settings();
    settings_.list_id.clear();
  } else if (stored) {
    settings_.exclude = stored->exclude;
  }
  const bool is_own_array = array && array->settings().format_version == settings_.format_version &&
                            array->settings().list_id == settings_.list_id &&
                            array->settings().fingerprint == settings_.fingerprint;
  if (array && !is_own_array) require_same_origin(*place_.array, *array, model_, options);
  if (is_new) settings_.options = options;
}

void Job::verify_rows(const std::optional<ArrayReader>& array, bool is_in_step) {
  bool has_damage = false;
  for (Entry& entry : manifest_.entries()) {
    if (entry.rows && files_->verify(*entry.rows)) manifest_.mark_changed();
    has_damage = has_damage || (entry.rows && entry.rows->is_damaged);
  }
  if (!array) return;
  // An array that this job did not write last may hold inputs that the job does not know.
  const JobSettings& of_array = array->settings();
  const bool is_unknown = !manifest_.has_rows() ||
                          (of_array.format_version > 1 && of_array.list_id != settings_.list_id);
  // Only a list of format 1 lacks checksums, and so could be another array's.
  const bool is_trusted = of_array.format_version > 1 || settings_.format_version == 1;
  if (!is_unknown && !(has_damage && is_trusted)) return;
  if (const int64_t taken = take_up(*array, manifest_, *files_, is_unknown, is_in_step)) {
    log_(LogLevel::kInfo, fmt::format("{}: the vectors of {} were recovered from the array",
                                      place_.folder.string(), counted(taken, "input")));
  }
}

void Job::record_tower(Kind kind) {
  if (settings_.towers.contains(name_of(kind))) return;
  settings_.towers[name_of(kind)] = model_.identity(kind);
  save_settings();
}

void Job::finish(bool may_remove_array) {
  files_->sync();
  manifest_.save();
  files_->compact(manifest_);
  if (place_.array) {
    const ArrayFiles& array = *place_.array;
    if (std::ranges::any_of(manifest_.entries(), &Entry::is_current)) {
      write_array(array, manifest_, *files_, settings_);
    } else if (array.has_list() && may_remove_array) {
      for (const fs::path& path : {array.list(), array.array})
        fs::remove(fs::weakly_canonical(path));
    } else if (array.has_list()) {
      log_(LogLevel::kWarning,
           fmt::format("no input has current rows, so {} is left as it was", array.array.string()));
    }
  }
  save_settings();
}

}  // namespace percepta::store

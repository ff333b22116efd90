// Jobs, stored rows and search as Python sees them.
#include <nanobind/ndarray.h>

#include "model.h"

namespace percepta::python {
namespace {

std::vector<std::string> strings_of(const std::vector<nb::bytes>& all) {
  std::vector<std::string> strings;
  strings.reserve(all.size());
  for (const nb::bytes& bytes : all) strings.push_back(bytes_of(bytes));
  return strings;
}

nb::object seconds_or_none(std::optional<double> time) {
  return time ? nb::cast(*time) : nb::none();
}

/// The fields of `Job` come by name, and so do those of the summary.
nb::dict run_job(const Model& model, const nb::dict& fields, nb::handle progress) {
  const WarningQueue warnings;
  std::vector<std::pair<std::string, std::string>> failures;
  std::vector<std::string> skipped;
  const auto report = [&](const Result& result) {
    if (!result.error.empty()) failures.emplace_back(result.input, result.error);
    if (result.outcome == PERCEPTA_SKIPPED) skipped.push_back(result.input);
    for (const std::string& warning :
         result.plan ? result.plan->warnings() : std::vector<std::string>())
      warnings.log()(PERCEPTA_WARNING, result.input + ": " + warning);
  };
  const auto tell = [callback = ThrottledCallback(progress)](double done, int64_t total) mutable {
    const double share = total > 0 ? done / static_cast<double>(total) : 1;
    callback(share == 1, [&] { return nb::make_tuple(share); });
  };
  const Job job{.inputs = strings_of(nb::cast<std::vector<nb::bytes>>(fields["inputs"])),
                .output = bytes_of(nb::cast<nb::bytes>(fields["output"])),
                .format = nb::cast<std::string>(fields["format"]),
                .exclude = strings_of(nb::cast<std::vector<nb::bytes>>(fields["exclude"])),
                .reset_exclude = nb::cast<bool>(fields["reset_exclude"]),
                .prune = nb::cast<bool>(fields["prune"]),
                .report = report,
                .progress = tell,
                .log = warnings.log()};
  const percepta_job_summary summary =
      without_gil([&] { return encode_files(model.encoder, job); });
  nb::dict failed;
  for (const auto& [input, error] : failures) failed[text_of(input)] = text_of(error);
  nb::dict result;
  result["encoded"] = summary.encoded;
  result["copied"] = summary.copied;
  result["finished_before"] = summary.finished_before;
  result["failed"] = failed;
  result["skipped"] = texts_of(skipped);
  result["excluded"] = summary.excluded;
  result["stale"] = summary.stale;
  result["absent"] = summary.absent;
  result["warnings"] = warnings.take();
  return result;
}

nb::dict load_stored(const nb::bytes& path) {
  using Owner = std::shared_ptr<const percepta_found>;
  const WarningQueue warnings;
  const Owner found =
      without_gil([&, name = bytes_of(path)] { return read_stored(name, warnings.log()); });
  nb::list inputs;
  nb::list times;
  for (size_t i = 0; i < found->source_count; ++i) {
    const percepta_source& source = found->sources[i];
    const nb::object input = text_of(source.input);
    const nb::object time =
        seconds_or_none(source.time >= 0 ? std::optional(source.time) : std::nullopt);
    for (int64_t row = 0; row < source.rows; ++row) {
      inputs.append(input);
      times.append(time);
    }
  }
  const nb::capsule owner(new Owner(found),
                          [](void* held) noexcept { delete static_cast<Owner*>(held); });
  nb::dict result;
  result["rows"] = nb::ndarray<nb::numpy, float>(
      found->values, {static_cast<size_t>(found->rows), static_cast<size_t>(found->width)}, owner);
  result["inputs"] = inputs;
  result["times"] = times;
  result["warnings"] = warnings.take();
  return result;
}

struct OpenIndex {
  WarningQueue warnings;
  Index index;
};

nb::list search(const OpenIndex& self, const Model& model, const std::vector<float>& query,
                size_t count) {
  nb::list hits;
  for (const Hit& hit :
       without_gil([&] { return self.index.search(model.encoder, query, count); })) {
    nb::dict fields;
    fields["input"] = text_of(hit.input);
    fields["score"] = hit.score;
    fields["row"] = hit.row;
    fields["time"] = seconds_or_none(hit.time);
    hits.append(fields);
  }
  return hits;
}

}  // namespace

void define_store(nb::module_& module) {
  module.def("run_job", run_job, nb::arg(), nb::arg(), nb::arg().none());
  module.def("load", load_stored);
  module.def("precision_of_job", [](const nb::bytes& output) {
    return percepta_precision_name(
        without_gil([name = bytes_of(output)] { return describe_output(name); }).precision);
  });
  nb::class_<OpenIndex>(module, "Index")
      .def("__init__",
           [](OpenIndex* self, const nb::bytes& path) {
             const WarningQueue warnings;
             new (self) OpenIndex{warnings, without_gil([&, name = bytes_of(path)] {
                                    return Index(name, warnings.log());
                                  })};
           })
      .def("model", [](const OpenIndex& self) { return text_of(self.index.info().model); })
      .def("shape",
           [](const OpenIndex& self) {
             return nb::make_tuple(self.index.info().rows, self.index.info().width);
           })
      .def("has_changed", [](const OpenIndex& self) { return self.index.has_changed(); })
      .def("take_warnings", [](const OpenIndex& self) { return self.warnings.take(); })
      .def("search", search);
}

}  // namespace percepta::python

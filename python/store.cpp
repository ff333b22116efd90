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

nb::object page_or_none(int page) { return page > 0 ? nb::cast(page) : nb::none(); }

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
  nb::list pages;
  for (size_t i = 0; i < found->source_count; ++i) {
    const percepta_source& source = found->sources[i];
    const nb::object input = text_of(source.input);
    const nb::object time =
        seconds_or_none(source.time >= 0 ? std::optional(source.time) : std::nullopt);
    for (int64_t row = 0; row < source.rows; ++row) {
      inputs.append(input);
      times.append(time);
      pages.append(page_or_none(source.page));
    }
  }
  const nb::capsule owner(new Owner(found),
                          [](void* held) noexcept { delete static_cast<Owner*>(held); });
  nb::dict result;
  result["rows"] = nb::ndarray<nb::numpy, float>(
      found->values, {static_cast<size_t>(found->rows), static_cast<size_t>(found->width)}, owner);
  result["inputs"] = inputs;
  result["times"] = times;
  result["pages"] = pages;
  result["warnings"] = warnings.take();
  return result;
}

struct OpenIndex {
  WarningQueue warnings;
  Index index;
};

nb::dict describe_moment(const Moment& moment) {
  nb::dict fields;
  fields["score"] = moment.score;
  fields["row"] = moment.row;
  fields["time"] = seconds_or_none(moment.time);
  fields["page"] = page_or_none(moment.page);
  return fields;
}

nb::dict describe_hit(const Hit& hit) {
  nb::dict fields = describe_moment(hit);
  fields["input"] = text_of(hit.input);
  fields["kind"] = hit.kind;
  fields["date"] = text_of(hit.date);
  nb::list moments;
  for (const Moment& moment : hit.moments) moments.append(describe_moment(moment));
  fields["moments"] = moments;
  return fields;
}

nb::list describe_hits(const std::vector<Hit>& hits) {
  nb::list all;
  for (const Hit& hit : hits) all.append(describe_hit(hit));
  return all;
}

/// The fields of `Query` come by name.
nb::list search(const OpenIndex& self, const Model& model, const nb::dict& fields) {
  using Vectors = std::vector<std::vector<float>>;
  Query query{.wanted = nb::cast<Vectors>(fields["wanted"]),
              .unwanted = nb::cast<Vectors>(fields["unwanted"]),
              .count = nb::cast<size_t>(fields["count"]),
              .under = bytes_of(nb::cast<nb::bytes>(fields["under"])),
              .kind = nb::cast<std::string>(fields["kind"]),
              .since = nb::cast<std::string>(fields["since"]),
              .until = nb::cast<std::string>(fields["until"])};
  if (fields.contains("like_row")) query.like_row = nb::cast<int64_t>(fields["like_row"]);
  return describe_hits(without_gil([&] { return self.index.search(model.encoder, query); }));
}

nb::list find_duplicates(const OpenIndex& self, float similar, nb::handle progress) {
  const auto tell = [callback = ThrottledCallback(progress)](double done) mutable {
    callback(false, [&] { return nb::make_tuple(done); });
  };
  nb::list groups;
  for (const auto& [likeness, files] :
       without_gil([&] { return self.index.duplicates(similar, tell); })) {
    groups.append(nb::make_tuple(std::array{"equal", "near-equal", "similar"}.at(likeness),
                                 describe_hits(files)));
  }
  return groups;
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
      .def("search", search)
      .def("duplicates", find_duplicates, nb::arg(), nb::arg().none())
      .def("at",
           [](const OpenIndex& self, int64_t row) { return describe_hit(self.index.at(row)); })
      .def("draw",
           [](const OpenIndex& self, const std::vector<int64_t>& rows, const nb::bytes& path) {
             without_gil([&, name = bytes_of(path)] { self.index.draw(rows, name); });
           });
}

}  // namespace percepta::python

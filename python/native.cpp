// The C++ interface as Python sees it. The package around it chooses the call and names the errors.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/map.h>

#include <algorithm>
#include <optional>

#include "model.h"

namespace percepta::python {
namespace {

template <class Element, class Shape>
using Array = nb::ndarray<Element, Shape, nb::c_contig, nb::device::cpu>;
using Pixels = Array<const uint8_t, nb::shape<-1, -1, 3>>;
using Samples = Array<const float, nb::ndim<1>>;

/// The array that an input's rows go to. The package has checked that the encoder can reach it.
struct Target {
  using Floats = nb::ndarray<float, nb::ndim<2>, nb::c_contig>;
  Floats floats;
};

/// Some targets, as the library takes them.
struct Buffers {
  std::vector<float*> rows;
  std::vector<size_t> capacities;

  explicit Buffers(const std::vector<Target>& targets) {
    for (const Target& target : targets) {
      rows.push_back(target.floats.data());
      capacities.push_back(target.floats.size());
    }
  }
};

/// A plan that is being encoded.
struct Submitted {
  // These keep the borrowed pixels and the rows alive, and so come before the ticket.
  nb::object plan;
  Target target;
  std::optional<Ticket> ticket;  ///< Empty once it is abandoned.
  std::optional<Exit::Busy> busy = Exit::Busy();
};

/// The package has checked that the name is one of them.
template <class Enum>
Enum value_named(const std::vector<std::pair<std::string, Enum>>& values, const std::string& name) {
  return std::ranges::find(values, name, &std::pair<std::string, Enum>::first)->second;
}

void open_model(Model* self, const nb::bytes& name, Options options, nb::handle download) {
  const WarningQueue warnings;
  options.log = warnings.log();
  options.quiet_inputs = true;
  // Nothing is downloaded once the model is open, so the callback may refer to this frame.
  std::exception_ptr raised;
  ThrottledCallback callback(download);
  options.download = [&](std::string_view file, int64_t done, int64_t total) {
    try {
      callback(done == total, [&] { return nb::make_tuple(text_of(file), done, total); });
    } catch (const nb::python_error&) {
      raised = std::current_exception();
    }
    return !raised;
  };
  try {
    new (self)
        Model{warnings,
              without_gil([&, own_name = bytes_of(name)] { return Encoder(own_name, options); })};
  } catch (const Error&) {
    if (raised) std::rethrow_exception(raised);
    throw;
  }
}

Hooks hooks_for(nb::handle progress) {
  return {.progress = [callback = ThrottledCallback(progress)](double done) mutable {
    callback(done == 1, [&] { return nb::make_tuple(done); });
    return true;
  }};
}

void encode(const std::vector<Plan>& plans, const std::vector<Target>& targets,
            nb::handle progress) {
  const Buffers buffers(targets);
  const Hooks hooks = hooks_for(progress);
  without_gil([&] { Plan::encode_batch(plans, buffers.rows, buffers.capacities, hooks); });
}

nb::list submit(const nb::list& plans, const std::vector<Target>& targets) {
  const Buffers buffers(targets);
  const std::vector<Ticket> tickets = without_gil([&, own = nb::cast<std::vector<Plan>>(plans)] {
    return Plan::submit(own, buffers.rows, buffers.capacities);
  });
  nb::list all;
  for (size_t i = 0; i < tickets.size(); ++i)
    all.append(Submitted{plans[i], targets[i], tickets[i]});
  return all;
}

/// Cancels the tickets together, and waits until the library no longer writes their rows.
void abandon(const std::vector<Submitted*>& all) {
  clean_up_without_gil([&] {
    for (const Submitted* each : all) each->ticket.value().cancel();
    for (Submitted* each : all) each->ticket.reset();
  });
  for (Submitted* each : all) each->busy.reset();
}

nb::ndarray<nb::array_api, float> allocate(const Model& model, size_t rows, size_t width) {
  using Owner = std::shared_ptr<const percepta_buffer>;
  const Owner buffer = without_gil([&] { return model.encoder.allocate(rows * width); });
  const nb::capsule owner(new Owner(buffer),
                          [](void* held) noexcept { delete static_cast<Owner*>(held); });
  const bool is_on_gpu = buffer->cuda_device >= 0;
  return {buffer->data,
          {rows, width},
          owner,
          {},
          nb::dtype<float>(),
          is_on_gpu ? nb::device::cuda::value : nb::device::cpu::value,
          is_on_gpu ? buffer->cuda_device : 0};
}

int side_of(const Pixels& pixels, int axis) {
  return static_cast<int>(std::min<size_t>(pixels.shape(axis), INT32_MAX));
}

/// The package has checked that there are frames, and that they are of one size.
Plan plan_frames(const Model& model, const std::vector<Pixels>& frames,
                 const std::vector<double>& times, double seconds) {
  std::vector<const uint8_t*> data(frames.size());
  std::ranges::transform(frames, data.begin(), [](const Pixels& frame) { return frame.data(); });
  return without_gil([&] {
    return model.encoder.plan_frames(data, times, side_of(frames.at(0), 1),
                                     side_of(frames.at(0), 0), 0, seconds);
  });
}

void define_errors(nb::module_& module) {
  const nb::handle failure = PyErr_NewException("percepta._native.Failure", nullptr, nullptr);
  module.attr("Failure") = failure;
  nb::register_exception_translator(
      [](const std::exception_ptr& thrown, void* type) {
        try {
          std::rethrow_exception(thrown);
        } catch (const Error& error) {
          const nb::tuple arguments =
              nb::make_tuple(static_cast<int>(error.status()), text_of(error.what()));
          PyErr_SetObject(static_cast<PyObject*>(type), arguments.ptr());
        }
      },
      failure.ptr());
}

/// The options of an input have no fields here. They all go by name.
void define_options(nb::module_& module) {
  module.def("input_options", [] { return describe_options(); });
  module.def("devices", [] {
    nb::dict all;
    for (const auto [name, description] : without_gil(devices)) all[name] = description;
    return all;
  });
  nb::class_<Options>(module, "Options")
      .def(nb::init<>())
      .def_prop_rw(
          "precision", [](const Options& self) { return percepta_precision_name(self.precision); },
          [](Options& self, const std::string& name) {
            self.precision = value_named(precisions(), name);
          })
      .def_rw("device", &Options::device)
      .def_rw("threads", &Options::threads)
      .def_rw("max_pixels", &Options::max_pixels)
      .def_rw("max_seconds", &Options::max_seconds)
      .def_rw("max_rows", &Options::max_rows)
      .def_rw("max_metadata_bytes", &Options::max_metadata_bytes)
      .def_rw("cache_bytes", &Options::cache_bytes)
      .def_rw("allow_unused", &Options::allow_unused)
      .def_rw("named", &Options::named);
}

void define_planning(nb::class_<Model>& model) {
  model
      .def(
          "plan_file",
          [](const Model& self, const nb::bytes& path) {
            return without_gil([&, name = bytes_of(path)] { return self.encoder.plan_file(name); });
          })
      .def("plan_bytes",
           [](const Model& self, const nb::bytes& bytes) {
             return without_gil([&, view = std::string_view(bytes.c_str(), bytes.size())] {
               return self.encoder.plan_bytes(view);
             });
           })
      .def("plan_text",
           [](const Model& self, const nb::bytes& text) {
             return without_gil([&, own = bytes_of(text)] { return self.encoder.plan_text(own); });
           })
      .def(
          "plan_pixels",
          [](const Model& self, const Pixels& pixels) {
            return without_gil([&] {
              return self.encoder.plan_pixels(pixels.data(), side_of(pixels, 1),
                                              side_of(pixels, 0));
            });
          },
          nb::arg().noconvert(), nb::keep_alive<0, 2>())
      .def("plan_frames", plan_frames, nb::arg().noconvert(), nb::arg(), nb::arg(),
           nb::keep_alive<0, 2>())
      .def("plan_samples", [](const Model& self, const Samples& samples, int rate) {
        return without_gil([&] {
          return self.encoder.plan_samples(samples.data(), static_cast<int64_t>(samples.size()),
                                           rate);
        });
      });
}

void define_model(nb::module_& module) {
  nb::class_<Model> model(module, "Model");
  model.def("__init__", open_model, nb::arg(), nb::arg(), nb::arg().none())
      .def("with_options",
           [](const Model& self, const NamedOptions& options) {
             return Model{self.warnings, self.encoder.with_named(options)};
           })
      .def("take_warnings", [](const Model& self) { return self.warnings.take(); })
      .def("describe", [](const Model& self) { return describe_encoder(self.encoder); })
      .def("allocate", allocate)
      .def("load",
           [](const Model& self, const std::string& tower) {
             without_gil([&] { self.encoder.load(value_named(modalities(), tower)); });
           })
      .def("fingerprint", [](const Model& self, const std::string& tower) {
        return without_gil([&] {
          return tower.empty() ? self.encoder.fingerprint()
                               : self.encoder.tower_fingerprint(value_named(modalities(), tower));
        });
      });
  define_planning(model);
}

void define_encoding(nb::module_& module) {
  nb::class_<Plan>(module, "Plan")
      .def("describe", describe_plan)
      .def("warnings", [](const Plan& self) { return texts_of(self.warnings()); })
      .def("set_number", &Plan::set_number)
      .def("prepare", [](Plan& self) { without_gil([&] { self.prepare(); }); });
  nb::class_<Target>(module, "Target").def(nb::init<Target::Floats>(), nb::arg().noconvert());
  nb::class_<Submitted>(module, "Ticket")
      .def(
          "wait",
          [](const Submitted& self, nb::handle progress) {
            const Hooks hooks = hooks_for(progress);
            without_gil([&] { self.ticket.value().wait(hooks); });
          },
          nb::arg().none());
  module.def("encode", encode, nb::arg(), nb::arg(), nb::arg().none());
  module.def("submit", submit);
  module.def("abandon", abandon);
}

void define(nb::module_& module) {
  // A daemon thread's objects are never freed, and the library never prints.
  nb::set_leak_warnings(false);
  module.attr("version") = percepta_version();
  define_errors(module);
  define_options(module);
  define_encoding(module);
  define_model(module);
  define_store(module);
  module.def("wait_for_other_threads", Exit::wait_for_other_threads);
}

}  // namespace
}  // namespace percepta::python

NB_MODULE(_native, module) { percepta::python::define(module); }

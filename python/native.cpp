// The C++ interface as Python sees it. The package around it chooses the call and names the errors.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <chrono>
#include <mutex>
#include <optional>

#include "percepta/percepta.hpp"

namespace percepta::python {
namespace {

namespace nb = nanobind;

template <class Element, class Shape>
using Array = nb::ndarray<Element, Shape, nb::c_contig, nb::device::cpu>;
using Pixels = Array<const uint8_t, nb::shape<-1, -1, 3>>;
using Samples = Array<const float, nb::ndim<1>>;

/// Where rows go. The package has checked that the encoder can reach its device.
struct Target {
  using Floats = nb::ndarray<float, nb::ndim<2>, nb::c_contig>;
  Floats floats;
};

/// File names, and so messages, need not be UTF-8.
nb::object text_of(std::string_view bytes) {
  return nb::steal(
      PyUnicode_DecodeFSDefaultAndSize(bytes.data(), static_cast<Py_ssize_t>(bytes.size())));
}

std::string bytes_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

template <class Body>
auto without_gil(const Body& body) {
  const nb::gil_scoped_release released;
  return body();
}

/// Lets Python handle its signals, and a caller's function see progress. Taking the GIL can take
/// milliseconds, so it is done only now and then.
class Pulse {
 public:
  template <class Tell>
  void operator()(bool is_last, const Tell& tell) {
    if (!is_last && Clock::now() < next_) return;
    const nb::gil_scoped_acquire held;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    tell();
    next_ = Clock::now() + std::chrono::milliseconds(100);
  }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point next_;
};

/// An encoder, and the warnings that it has given. They wait here, since issuing one may raise.
class Model {
 public:
  Model(const nb::bytes& name, Options options, nb::handle download)
      : encoder_(open(bytes_of(name), std::move(options), download)) {}

  const Encoder& encoder() const { return encoder_; }
  Model with(int min_tokens, int max_tokens, bool pool, double fps, int max_frames, int track,
             bool normalize) const {
    Model view = *this;
    view.encoder_ = encoder_.with({min_tokens, max_tokens, pool, fps, max_frames,
                                   static_cast<percepta_track>(track), normalize});
    return view;
  }

  nb::list take_warnings() {
    const std::scoped_lock lock(warnings_->mutex);
    nb::list all;
    for (const std::string& message : std::exchange(warnings_->messages, {}))
      all.append(text_of(message));
    return all;
  }

 private:
  struct Warnings {
    std::mutex mutex;
    std::vector<std::string> messages;
  };

  Encoder open(const std::string& name, Options options, nb::handle download) const {
    options.log = [warnings = warnings_](percepta_log_level level, std::string_view message) {
      const std::scoped_lock lock(warnings->mutex);
      if (level == PERCEPTA_WARNING) warnings->messages.emplace_back(message);
    };
    // Nothing is downloaded once the model is open.
    std::exception_ptr thrown;
    options.download = [&, pulse = Pulse()](std::string_view file, int64_t done,
                                            int64_t total) mutable {
      try {
        pulse(done == total, [&] {
          if (!download.is_none()) download(text_of(file), done, total);
        });
      } catch (const nb::python_error&) {
        thrown = std::current_exception();
      }
      return !thrown;
    };
    try {
      return without_gil([&] { return Encoder(name, options); });
    } catch (const Error&) {
      if (thrown) std::rethrow_exception(thrown);
      throw;
    }
  }

  std::shared_ptr<Warnings> warnings_ = std::make_shared<Warnings>();
  Encoder encoder_;
};

/// The memory that the rows of one call go to.
struct Batch {
  std::vector<float*> rows;
  std::vector<size_t> capacities;

  explicit Batch(const std::vector<Target>& targets) {
    for (const Target& target : targets) {
      rows.push_back(target.floats.data());
      capacities.push_back(target.floats.size());
    }
  }
};

void tell(Pulse& pulse, nb::handle progress, double done) {
  pulse(done == 1, [&] {
    if (!progress.is_none()) progress(done);
  });
}

void encode(const std::vector<Plan>& plans, const std::vector<Target>& targets,
            nb::handle progress) {
  const Batch batch(targets);
  Pulse pulse;
  const Hooks hooks{.progress = [&](double done) { return tell(pulse, progress, done), true; }};
  without_gil([&] { Plan::encode_batch(plans, batch.rows, batch.capacities, hooks); });
}

nb::tuple describe_error(const Error& error) {
  return nb::make_tuple(static_cast<int>(error.status()), text_of(error.what()));
}

/// For each plan, None or its status and message.
nb::list encode_each(const std::vector<Plan>& plans, const std::vector<Target>& targets,
                     nb::handle progress) {
  const Batch batch(targets);
  std::vector<std::optional<Error>> errors(plans.size());
  without_gil([&] {
    const std::vector<Ticket> tickets = Plan::submit(plans, batch.rows, batch.capacities);
    Pulse pulse;
    for (size_t i = 0; i < tickets.size(); ++i) {
      try {
        tickets[i].wait({.progress = [&](double done) {
          return tell(pulse, progress,
                      (static_cast<double>(i) + done) / static_cast<double>(plans.size())),
                 true;
        }});
      } catch (const Error& error) {
        errors[i] = error;
      } catch (...) {
        for (const Ticket& ticket : tickets) ticket.cancel();
        throw;
      }
    }
  });
  nb::list results;
  for (const std::optional<Error>& error : errors)
    results.append(error ? nb::object(describe_error(*error)) : nb::none());
  return results;
}

nb::object describe_tower(const percepta_tower_info* tower) {
  if (tower == nullptr) return nb::none();
  return nb::make_tuple(tower->family, tower->parameters, tower->width, tower->placeholder,
                        std::array{"consecutive", "mrope", "shared", "xdrope"}.at(tower->positions),
                        tower->non_causal != 0, tower->cross_attention != 0, tower->deepstack,
                        tower->weight_bytes, tower->sample_rate, tower->added_to_tokens != 0,
                        tower->context_length, tower->logit_scale, tower->logit_bias);
}

nb::tuple describe_plan(const Plan& plan) {
  nb::list parts;
  for (const percepta_part& part : plan.parts())
    parts.append(nb::make_tuple(part.text, part.first_row, part.rows));
  nb::list pieces;
  for (const percepta_piece& piece : plan.pieces()) {
    pieces.append(nb::make_tuple(
        std::array{"whole", "tile", "overview", "window", "frames"}.at(piece.role),
        nb::make_tuple(piece.width, piece.height),
        nb::make_tuple(piece.grid_width, piece.grid_height),
        nb::make_tuple(piece.tile_column, piece.tile_row),
        nb::make_tuple(piece.left, piece.top, piece.right, piece.bottom), piece.time));
  }
  nb::list frames;
  nb::list times;
  for (const auto [number, time] : plan.frames()) {
    frames.append(number);
    times.append(time);
  }
  const percepta_plan_info& info = plan.info();
  const std::vector<int32_t> positions = plan.positions();
  return nb::make_tuple(describe_tower(info.tower), parts, pieces,
                        nb::bytes(positions.data(), positions.size() * sizeof(int32_t)),
                        info.position_count, info.padding_rows, info.working_bytes, info.flops,
                        info.picture_width > 0
                            ? nb::object(nb::make_tuple(info.picture_width, info.picture_height))
                            : nb::none(),
                        nb::make_tuple(info.tile_columns, info.tile_rows), info.seconds,
                        nb::tuple(frames), nb::tuple(times), nb::tuple(nb::cast(plan.tokens())));
}

nb::ndarray<nb::array_api, float> allocate(const Model& model, size_t rows, size_t width) {
  using Owner = std::shared_ptr<const percepta_buffer>;
  const Owner buffer = without_gil([&] { return model.encoder().allocate(rows * width); });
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

/// The package has checked that there are some, and that they are of one size.
Plan plan_frames(const Model& model, const std::vector<Pixels>& frames,
                 const std::vector<double>& times, double seconds) {
  std::vector<const uint8_t*> data(frames.size());
  std::ranges::transform(frames, data.begin(), [](const Pixels& frame) { return frame.data(); });
  return without_gil([&] {
    return model.encoder().plan_frames(data, times, side_of(frames.at(0), 1),
                                       side_of(frames.at(0), 0), 0, seconds);
  });
}

/// The package has checked the name.
percepta_modality modality_of(const std::string& name) {
  const auto all = modalities();
  return std::ranges::find(all, name, [](const auto& any) { return any.first; })->second;
}

void define_options(nb::module_& module) {
  module.def("devices", [] {
    const nb::dict all;
    for (const auto [name, description] : devices()) all[name] = description;
    return all;
  });
  nb::class_<Options>(module, "Options")
      .def("__init__",
           [](Options* self, int precision, const std::string& device, int threads, int min_tokens,
              int max_tokens, bool pool, int64_t max_pixels, double max_seconds, int64_t max_rows,
              int64_t max_metadata_bytes, int64_t cache_bytes, std::array<uint8_t, 3> background,
              double fps, int max_frames, int track, bool normalize, bool reduced_decoding) {
             new (self) Options{static_cast<percepta_precision>(precision),
                                device,
                                threads,
                                min_tokens,
                                max_tokens,
                                pool,
                                0,
                                max_pixels,
                                max_seconds,
                                max_rows,
                                background};
             self->max_metadata_bytes = max_metadata_bytes;
             self->cache_bytes = cache_bytes;
             self->fps = fps;
             self->max_frames = max_frames;
             self->track = static_cast<percepta_track>(track);
             self->normalize = normalize;
             self->reduced_decoding = reduced_decoding;
           });
}

void define_model(nb::module_& module) {
  nb::class_<Model>(module, "Model")
      .def(nb::init<const nb::bytes&, Options, nb::handle>(), nb::arg(), nb::arg(),
           nb::arg().none())
      .def("with_options", &Model::with)
      .def("take_warnings", &Model::take_warnings)
      .def("allocate", allocate)
      .def(
          "load",
          [](const Model& self, const std::string& tower) {
            self.encoder().load(modality_of(tower));
          },
          nb::call_guard<nb::gil_scoped_release>())
      .def(
          "fingerprint",
          [](const Model& self, const std::string& tower) {
            return tower.empty() ? self.encoder().fingerprint()
                                 : self.encoder().tower_fingerprint(modality_of(tower));
          },
          nb::call_guard<nb::gil_scoped_release>())
      .def("describe",
           [](const Model& self) {
             const percepta_encoder_info& info = self.encoder().info();
             const nb::dict towers;
             for (const auto& [name, modality] : modalities())
               towers[name.c_str()] = describe_tower(self.encoder().tower(modality));
             return nb::make_tuple(towers, static_cast<int>(info.precision), info.device,
                                   info.kernels, info.threads);
           })
      .def("plan_file",
           [](const Model& self, const nb::bytes& path) {
             return without_gil(
                 [&, name = bytes_of(path)] { return self.encoder().plan_file(name); });
           })
      .def("plan_bytes",
           [](const Model& self, const nb::bytes& bytes) {
             return without_gil([&, view = std::string_view(bytes.c_str(), bytes.size())] {
               return self.encoder().plan_bytes(view);
             });
           })
      .def(
          "plan_text",
          [](const Model& self, const nb::bytes& text) {
            return without_gil([&, own = bytes_of(text)] { return self.encoder().plan_text(own); });
          })
      .def(
          "plan_pixels",
          [](const Model& self, const Pixels& pixels) {
            return without_gil([&] {
              return self.encoder().plan_pixels(pixels.data(), side_of(pixels, 1),
                                                side_of(pixels, 0));
            });
          },
          nb::arg().noconvert(), nb::keep_alive<0, 2>())
      .def("plan_frames", plan_frames, nb::arg().noconvert(), nb::arg(), nb::arg(),
           nb::keep_alive<0, 2>())
      .def("plan_samples", [](const Model& self, const Samples& samples, int rate) {
        return without_gil([&] {
          return self.encoder().plan_samples(samples.data(), static_cast<int64_t>(samples.size()),
                                             rate);
        });
      });
}

void define(nb::module_& module) {
  const nb::handle failure = PyErr_NewException("percepta._native.Failure", nullptr, nullptr);
  module.attr("Failure") = failure;
  nb::register_exception_translator(
      [](const std::exception_ptr& thrown, void* type) {
        try {
          std::rethrow_exception(thrown);
        } catch (const Error& error) {
          PyErr_SetObject(static_cast<PyObject*>(type), describe_error(error).ptr());
        }
      },
      failure.ptr());
  module.attr("version") = percepta_version();
  define_options(module);
  nb::class_<Plan>(module, "Plan")
      .def("describe", describe_plan)
      .def("set_number", &Plan::set_number)
      .def("prepare", &Plan::prepare, nb::call_guard<nb::gil_scoped_release>());
  nb::class_<Target>(module, "Target").def(nb::init<Target::Floats>(), nb::arg().noconvert());
  define_model(module);
  module.def("encode", encode, nb::arg(), nb::arg(), nb::arg().none());
  module.def("encode_each", encode_each, nb::arg(), nb::arg(), nb::arg().none());
}

}  // namespace
}  // namespace percepta::python

NB_MODULE(_native, module) { percepta::python::define(module); }

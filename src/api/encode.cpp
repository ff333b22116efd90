// Encoding plans and writing the results.
#include <chrono>

#include "api/guard.h"
#include "api/handles.h"
#include "base/file.h"
#include "base/numbers.h"
#include "formats/npy.h"
#include "formats/safetensors.h"
#include "io/picture.h"
#include "runtime/illustration.h"

namespace percepta::api {
namespace {

media::Image decode(const percepta_plan& handle, const PictureFile& file) {
  return naming(handle.name, [&] {
    media::Image image = io::decode_picture(file.content, handle.open->intake().background);
    if (image.size() != handle.plan.recipe->picture())
      fail(Fault::kInput, "its pixels belie its header; save it again");
    return image;
  });
}

media::Prepared prepare(const percepta_plan& handle, int threads) {
  if (handle.prepared) return {handle.prepared->pieces};
  const runtime::Plan& plan = handle.plan;
  if (const auto* file = std::get_if<PictureFile>(&handle.input))
    return plan.recipe->run(decode(handle, *file), threads);
  if (const auto* pixels = std::get_if<ImageView>(&handle.input))
    return plan.recipe->run(*pixels, threads);
  if (const auto* samples = std::get_if<Samples>(&handle.input))
    return handle.open->encoder().listen(plan, *samples, threads);
  media::Prepared prepared;
  const float* values = std::get<NormalisedFloats>(handle.input).values;
  for (const nn::Piece& piece : plan.pieces) {
    prepared.pieces.emplace_back(
        FloatView{values, piece.size, piece.size.width, 1, piece.size.area()});
    values += piece.size.area() * kRgb;
  }
  return prepared;
}

void require_input(const percepta_plan& handle) {
  if (std::holds_alternative<std::monostate>(handle.input))
    fail(Fault::kArgument, "this plan has only a size; plan the input itself");
}

runtime::Job job_of(const percepta_plan& handle, float* rows, size_t capacity) {
  require_input(handle);
  const auto needed = static_cast<size_t>(handle.info.rows * handle.info.width);
  if (capacity < needed)
    fail(Fault::kArgument, "{}: the buffer holds {} floats, but its rows have {}", handle.name,
         capacity, needed);
  return {&handle.plan, handle.name, [&handle](int threads) { return prepare(handle, threads); },
          required(rows, "rows")};
}

/// Tells the caller's hooks of each step.
class Reporter {
 public:
  Reporter(const percepta_hooks& hooks, double total_flops)
      : hooks_(hooks), total_flops_(total_flops) {}

  void step(std::string_view name, double flops) {
    if (hooks_.trace != nullptr) {
      const std::chrono::duration<double, std::milli> elapsed = Clock::now() - step_began_;
      hooks_.trace(std::string(name).c_str(), flops, elapsed.count(), hooks_.user);
    }
    done_flops_ += flops;
    progress(std::min(done_flops_ / total_flops_, 1.0));
    step_began_ = Clock::now();
  }

  bool times_steps() const { return hooks_.trace != nullptr && hooks_.coarse == 0; }

  void progress(double done) const {
    if (hooks_.progress != nullptr && hooks_.progress(done, hooks_.user) != 0)
      fail(Fault::kCancelled, "encoding was cancelled");
  }

 private:
  using Clock = std::chrono::steady_clock;

  percepta_hooks hooks_;
  double total_flops_;
  double done_flops_ = 0;
  Clock::time_point step_began_ = Clock::now();
};

/// Calls `of` with the plan's pixels or samples.
template <class Use>
auto with_decoded(const percepta_plan& handle, const Use& of) {
  if (const auto* file = std::get_if<PictureFile>(&handle.input))
    return of(decode(handle, *file).view());
  if (const auto* pixels = std::get_if<ImageView>(&handle.input)) return of(*pixels);
  if (const auto* samples = std::get_if<Samples>(&handle.input)) return of(*samples);
  fail(Fault::kArgument, "this plan has no pixels or samples");
}

media::Image illustrate(const percepta_plan& handle, const float* rows) {
  return with_decoded(handle, [&](const auto& input) {
    return runtime::illustrate(handle.plan, input, rows, handle.info.width,
                               handle.open->info().threads);
  });
}

void copy_input(const Samples& samples, std::byte* out) {
  std::ranges::copy(std::as_bytes(std::span(samples)), out);
}

void copy_input(const ImageView& pixels, std::byte* out) {
  const int64_t line = int64_t{pixels.size.width} * kRgb;
  for (int y = 0; y < pixels.size.height; ++y)
    std::memcpy(out + y * line, pixels.data + y * pixels.stride, line);
}

template <auto kWrite>
percepta_status save(const char* path, const float* rows, int64_t count, int64_t width) {
  return guarded([&] {
    if (!checked_product(std::array<int64_t, 3>{count, width, sizeof(float)}))
      fail(Fault::kArgument, "[{}, {}] is no shape", count, width);
    kWrite(required(path, "path"), required(rows, "rows"), count, width);
  });
}

}  // namespace
}  // namespace percepta::api

using namespace percepta;       // NOLINT(google-build-using-namespace)
using namespace percepta::api;  // NOLINT(google-build-using-namespace)

percepta_status percepta_plan_prepare(percepta_plan* plan) {
  return guarded([&] {
    require_input(*required(plan, "plan"));
    if (!plan->prepared) plan->prepared = prepare(*plan, 1);
  });
}

percepta_status percepta_plan_decode(const percepta_plan* plan, void* input, size_t capacity) {
  return guarded([&] {
    const percepta_plan_info& info = required(plan, "plan")->info;
    const size_t needed =
        int64_t{info.picture_width} * info.picture_height * kRgb + info.samples * sizeof(float);
    if (capacity < needed)
      fail(Fault::kArgument, "{}: the buffer holds {} bytes, but {} are needed", plan->name,
           capacity, needed);
    with_decoded(*plan, [&](const auto& decoded) {
      copy_input(decoded, static_cast<std::byte*>(required(input, "input")));
    });
  });
}

percepta_status percepta_encode(const percepta_plan* plan, float* rows, size_t capacity,
                                const percepta_hooks* hooks) {
  return percepta_encode_batch(&plan, &rows, &capacity, 1, hooks);
}

percepta_status percepta_encode_batch(const percepta_plan* const* plans, float* const* rows,
                                      const size_t* capacities, size_t count,
                                      const percepta_hooks* hooks) {
  return guarded([&] {
    if (count == 0) return;
    std::vector<runtime::Job> jobs;
    double flops = 0;
    for (size_t i = 0; i < count; ++i) {
      const percepta_plan& handle = *required(required(plans, "plans")[i], "plan");
      if (handle.open != plans[0]->open)
        fail(Fault::kArgument, "the plans of a batch must be of one encoder");
      jobs.push_back(
          job_of(handle, required(rows, "rows")[i], required(capacities, "capacities")[i]));
      flops += handle.info.flops;
    }
    Reporter reporter(current_version_of(hooks), flops);
    reporter.progress(0);
    plans[0]->open->encoder().encode(
        jobs, {[&](std::string_view step, double of_step) { reporter.step(step, of_step); },
               reporter.times_steps()});
    reporter.progress(1);
  });
}

percepta_status percepta_save_npy(const char* path, const float* rows, int64_t count,
                                  int64_t width) {
  return save<formats::write_npy>(path, rows, count, width);
}

percepta_status percepta_save_safetensors(const char* path, const float* rows, int64_t count,
                                          int64_t width) {
  return save<formats::write_safetensors>(path, rows, count, width);
}

percepta_status percepta_draw(const percepta_plan* plan, const float* rows, const char* path) {
  return guarded([&] {
    write_file(required(path, "path"),
               {io::encode_png(illustrate(*required(plan, "plan"), required(rows, "rows")))});
  });
}

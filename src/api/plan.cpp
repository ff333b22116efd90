// Planning inputs and describing the plans.
#include "api/plan.h"

#include "api/cancellable.h"
#include "api/guard.h"
#include "frontends/picture.h"
#include "frontends/sound.h"
#include "frontends/text.h"
#include "frontends/video.h"

namespace percepta::api {
namespace {

using families::PromptLayout;
using frontends::PlanContext;

static_assert(PERCEPTA_SAMPLE_RATE == media::kMelSampleRate);

const PromptLayout& layout_of(const percepta_plan& handle) {
  return handle.planned.input->plan().layout;
}

families::RowPositions positions_of(const percepta_plan& handle) {
  return layout_of(handle).positions(
      static_cast<families::Positions>(handle.info.tower->positions));
}

void describe_parts(percepta_plan& handle, int number) {
  std::vector<std::string> texts;
  std::vector<percepta_part> parts;
  texts.reserve(layout_of(handle).parts().size());  // So that they stay where they are.
  int64_t row = 0;
  for (const PromptLayout::Part& part : layout_of(handle).parts()) {
    std::string& text = texts.emplace_back(part.text);
    if (const size_t at = text.find(PromptLayout::kNumber); at != std::string::npos)
      text.replace(at, PromptLayout::kNumber.size(),
                   std::to_string(int64_t{number} + part.picture));
    parts.push_back({text.c_str(), row, part.rows});
    row += part.rows;
  }
  handle.texts = std::move(texts);
  handle.parts = std::move(parts);
}

void describe(percepta_plan& handle) {
  const frontends::Input& input = *handle.planned.input;
  const runtime::Plan& plan = input.plan();
  for (size_t index = 0; index < plan.pieces.size(); ++index) {
    const Size size = plan.pieces[index].size;
    const Size grid = plan.layout.pieces()[index].grid;
    handle.pieces.push_back({.width = size.width,
                             .height = size.height,
                             .grid_width = grid.width,
                             .grid_height = grid.height});
    input.describe(index, handle.pieces.back());
  }
  describe_parts(handle, 0);

  percepta_plan_info& info = handle.info;
  info = {.rows = plan.layout.rows(),
          .width = plan.width,
          .padding_rows = plan.layout.padding_rows(),
          .piece_count = handle.pieces.size(),
          .part_count = handle.parts.size(),
          .flops = plan.cost.flops};
  input.describe(info);
  info.working_bytes += plan.cost.working_bytes;
  info.tower = handle.planned.view->tower(info.modality);
  const families::RowPositions positions =
      info.tower->cross_attention != 0 ? families::RowPositions() : positions_of(handle);
  info.position_count = positions.next;
  std::ranges::copy(positions.of_marker, info.marker_position);
}

ImageView view_of(const uint8_t* rgb, int32_t width, int32_t height, int64_t stride) {
  const int64_t line = int64_t{width} * kRgb;
  if (stride != 0 && stride < line)
    fail(Fault::kArgument, "a stride of {} bytes cannot hold {} RGB pixels", stride, width);
  return {rgb, {width, height}, std::max(stride, line)};
}

Content content_of(const void* bytes, size_t size) {
  return Content(size == 0 ? ""
                           : std::string(static_cast<const char*>(required(bytes, "bytes")), size));
}

using PlanInput = std::function<std::unique_ptr<frontends::Input>(const PlanContext&)>;

std::unique_ptr<percepta_plan> new_plan(const std::shared_ptr<const View>& view,
                                        const std::string& name, const PlanInput& plan_input,
                                        const CancelFlag& is_cancelled = kNeverCancelled) {
  auto handle = std::make_unique<percepta_plan>(percepta_plan{{view, name}});
  PlannedInput& planned = handle->planned;
  const PlanContext context = view->context(planned.name, is_cancelled);
  planned.warnings = context.warnings;
  try {
    planned.input = with_input_name(name, [&] { return plan_input(context); });
  } catch (const std::bad_alloc&) {
    throw Failure(Fault::kMemory, name, kInputNeedsMemory);
  }
  planned.warnings->end_planning();
  describe(*handle);
  return handle;
}

/// make_plan() takes any callable, because converting one to a PlanInput may allocate, and a failed
/// allocation must happen inside guarded() to become a status.
template <class Function>
percepta_status make_plan(const percepta_encoder* encoder, const char* name, percepta_plan** plan,
                          const Function& plan_input) {
  return guarded([&] {
    *required(plan, "plan") = nullptr;
    *plan = new_plan(required(encoder, "encoder")->view, name, plan_input).release();
  });
}

/// Only files can take long to plan, so only they are watched.
std::unique_ptr<percepta_plan> plan_watched(const std::shared_ptr<const View>& view,
                                            const std::string& name,
                                            const std::function<Content()>& open,
                                            const percepta_hooks& hooks) {
  const auto plan_input = [&](const PlanContext& context) {
    return frontends::plan_content(context, open());
  };
  std::unique_ptr<percepta_plan> handle;
  run_cancellable(name, hooks, view->limits().max_read_seconds,
                  [&](const CancelFlag& is_cancelled) {
                    handle = new_plan(view, name, plan_input, is_cancelled);
                  });
  return handle;
}

}  // namespace

std::unique_ptr<percepta_plan> plan_content(const std::shared_ptr<const View>& view,
                                            const std::string& name, Content content) {
  return plan_watched(view, name, [&] { return std::move(content); }, {});
}

}  // namespace percepta::api

using namespace percepta;       // NOLINT(google-build-using-namespace)
using namespace percepta::api;  // NOLINT(google-build-using-namespace)

percepta_status percepta_takes_file(const percepta_encoder* encoder, const char* path,
                                    int32_t* takes) {
  return guarded([&] {
    const View& view = *required(encoder, "encoder")->view;
    const bool is_taken = with_input_name(required(path, "path"), [&] {
      return frontends::takes(view.encoder(), view.options(), Content::of_file(path));
    });
    *required(takes, "takes") = is_taken ? 1 : 0;
  });
}

percepta_status percepta_identify(const void* bytes, size_t size, int32_t* modality) {
  return guarded([&] {
    const frontends::FrontEnd* front_end = frontends::front_end_of(content_of(bytes, size));
    *required(modality, "modality") = front_end != nullptr ? front_end->modality : -1;
  });
}

percepta_status percepta_is_picture(const void* bytes, size_t size, int32_t* is_picture) {
  return guarded([&] {
    *required(is_picture, "is_picture") =
        size > 0 && frontends::kPicture.holds_one(content_of(bytes, size)) ? 1 : 0;
  });
}

percepta_status percepta_hash_file(const char* path, char digest[65]) {
  return guarded([&] {
    Digest sum;
    sum.add(File::for_seeking(required(path, "path")));
    const std::string digits = std::move(sum).finish();
    std::copy_n(digits.c_str(), digits.size() + 1, required(digest, "digest"));
  });
}

percepta_status percepta_plan_file(const percepta_encoder* encoder, const char* path,
                                   percepta_plan** plan) {
  return percepta_plan_file_with_hooks(encoder, path, nullptr, plan);
}

percepta_status percepta_plan_file_with_hooks(const percepta_encoder* encoder, const char* path,
                                              const percepta_hooks* hooks, percepta_plan** plan) {
  return guarded([&] {
    *required(plan, "plan") = nullptr;
    const auto open = [&] { return Content::of_file(path); };
    *plan = plan_watched(required(encoder, "encoder")->view, required(path, "path"), open,
                         current_version_of(hooks))
                .release();
  });
}

percepta_status percepta_plan_bytes(const percepta_encoder* encoder, const void* bytes, size_t size,
                                    percepta_plan** plan) {
  return percepta_plan_bytes_with_hooks(encoder, bytes, size, nullptr, plan);
}

percepta_status percepta_plan_bytes_with_hooks(const percepta_encoder* encoder, const void* bytes,
                                               size_t size, const percepta_hooks* hooks,
                                               percepta_plan** plan) {
  return guarded([&] {
    *required(plan, "plan") = nullptr;
    const auto open = [&] { return content_of(bytes, size); };
    *plan = plan_watched(required(encoder, "encoder")->view, "the given bytes", open,
                         current_version_of(hooks))
                .release();
  });
}

percepta_status percepta_plan_pixels(const percepta_encoder* encoder, const uint8_t* rgb,
                                     int32_t width, int32_t height, int64_t stride,
                                     percepta_plan** plan) {
  return make_plan(encoder, "the given pixels", plan, [&](const PlanContext& context) {
    return plan_pixels(context, view_of(rgb, width, height, stride));
  });
}

percepta_status percepta_plan_floats(const percepta_encoder* encoder, const float* floats,
                                     int64_t count, int32_t width, int32_t height,
                                     percepta_plan** plan) {
  return make_plan(encoder, "the given floats", plan, [&](const PlanContext& context) {
    return plan_floats(context, {width, height}, required(floats, "floats"), count);
  });
}

percepta_status percepta_plan_samples(const percepta_encoder* encoder, const float* samples,
                                      int64_t count, int32_t rate, percepta_plan** plan) {
  return make_plan(encoder, "the given samples", plan, [&](const PlanContext& context) {
    if (count < 0 || rate <= 0)
      fail(Fault::kArgument, "{} samples at {} Hz are not valid audio", count, rate);
    return plan_samples(context, samples, count, rate);
  });
}

percepta_status percepta_plan_frames(const percepta_encoder* encoder, const uint8_t* const* frames,
                                     const double* times, size_t count, int32_t width,
                                     int32_t height, int64_t stride, double seconds,
                                     percepta_plan** plan) {
  return make_plan(encoder, "the given frames", plan, [&](const PlanContext& context) {
    std::vector views(count, view_of(nullptr, width, height, stride));
    for (size_t i = 0; frames != nullptr && i < count; ++i)
      views[i].data = required(frames[i], "frames[i]");
    return plan_frames(context, std::move(views),
                       {count > 0 ? required(times, "times") : times, count}, seconds);
  });
}

percepta_status percepta_plan_text(const percepta_encoder* encoder, const char* text, size_t size,
                                   percepta_plan** plan) {
  return make_plan(encoder, "the given text", plan, [&](const PlanContext& context) {
    return plan_text(context, {size > 0 ? required(text, "text") : "", size});
  });
}

void percepta_plan_free(percepta_plan* plan) { delete plan; }

percepta_status percepta_plan_set_number(percepta_plan* plan, int32_t number) {
  return guarded([&] {
    if (number < 0) fail(Fault::kArgument, "images are numbered from 0, not {}", number);
    describe_parts(*required(plan, "plan"), number);
  });
}

percepta_status percepta_plan_prepare(percepta_plan* plan) {
  return guarded([&] {
    PlannedInput& planned = required(plan, "plan")->planned;
    if (planned.prepared) return;
    with_input_name(planned.name, [&] {
      media::Prepared prepared = planned.content().prepare(1, false);
      if (prepared.stream)
        prepared.stream = drained(*prepared.stream, static_cast<int>(plan->pieces.size()));
      planned.prepared = std::make_shared<const media::Prepared>(std::move(prepared));
    });
  });
}

percepta_status percepta_plan_set_stream(percepta_plan* plan, void* stream) {
  return guarded([&] { required(plan, "plan")->stream = stream; });
}

percepta_status percepta_plan_decode(const percepta_plan* plan, void* input, size_t capacity) {
  return guarded([&] {
    const PlannedInput& planned = required(plan, "plan")->planned;
    const frontends::Input& content = planned.content();
    if (capacity < content.decoded_bytes()) {
      fail(Fault::kArgument, "{}: the buffer holds {} bytes, but {} are needed", planned.name,
           capacity, content.decoded_bytes());
    }
    with_input_name(planned.name,
                    [&] { content.decode(static_cast<std::byte*>(required(input, "input"))); });
  });
}

const percepta_plan_info* percepta_plan_describe(const percepta_plan* plan) {
  return plan != nullptr ? &plan->info : nullptr;
}

const percepta_piece* percepta_plan_piece(const percepta_plan* plan, size_t index) {
  return plan != nullptr && index < plan->pieces.size() ? &plan->pieces[index] : nullptr;
}

const percepta_part* percepta_plan_part(const percepta_plan* plan, size_t index) {
  return plan != nullptr && index < plan->parts.size() ? &plan->parts[index] : nullptr;
}

const percepta_frame* percepta_plan_frame(const percepta_plan* plan, size_t index) {
  if (plan == nullptr || index >= plan->info.frame_count) return nullptr;
  return &plan->planned.input->frames()[index];
}

const percepta_page* percepta_plan_page(const percepta_plan* plan, size_t index) {
  if (plan == nullptr || index >= plan->info.page_count) return nullptr;
  return &plan->planned.input->pages()[index];
}

const char* percepta_plan_warning(const percepta_plan* plan, size_t index) {
  return plan != nullptr ? plan->planned.warnings->at(index) : nullptr;
}

percepta_status percepta_plan_positions(const percepta_plan* plan, int32_t* positions,
                                        size_t capacity) {
  return guarded([&] {
    const auto of_rows = api::positions_of(*required(plan, "plan")).of_rows;
    if (capacity < 3 * of_rows.size())
      fail(Fault::kArgument, "the buffer holds {} integers, but {} are needed", capacity,
           3 * of_rows.size());
    std::memcpy(required(positions, "positions"), of_rows.data(),
                of_rows.size() * sizeof of_rows.front());
  });
}

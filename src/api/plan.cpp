// Planning inputs and describing the plans.
#include "api/guard.h"
#include "api/handles.h"
#include "io/picture.h"
#include "io/sound.h"

namespace percepta::api {
namespace {

using runtime::Modality;

static_assert(PERCEPTA_SAMPLE_RATE == media::kSampleRate);

void plan_picture(percepta_plan& handle, Size size, Input input) {
  const int64_t limit = handle.open->intake().max_pixels;
  if (size.area() > limit && limit < media::kMaxPixels) {
    fail(Fault::kInput,
         "{} x {} pixels are over the limit of {}; scale it down or raise the limit on pixels",
         size.width, size.height, limit);
  }
  handle.plan = handle.open->encoder().plan_picture(size);
  handle.input = std::move(input);
}

void plan_sound(percepta_plan& handle, int64_t count) {
  const runtime::Encoder& encoder = handle.open->encoder();
  handle.plan = encoder.plan_sound(count);
  const int64_t heard = handle.plan.recording.windows.back().samples.end();
  if (heard < count) {
    encoder.options().log(
        LogLevel::kWarning,
        fmt::format("{}: this model hears only the first {:g} s, so the last {:.2f} s are "
                    "discarded; split the recording to keep them",
                    handle.name, media::seconds_of(heard), media::seconds_of(count - heard)));
  }
}

void plan_sound(percepta_plan& handle, Samples samples) {
  if (!are_finite(samples)) {
    fail(Fault::kInput, "some of its samples are infinite or NaN");
  }
  plan_sound(handle, std::ssize(samples));
  handle.input = std::move(samples);
}

void plan_content(percepta_plan& handle, Content content) {
  if (content.size() == 0) fail(Fault::kInput, "the file is empty");
  if (const std::optional<Size> size = io::picture_size(content)) {
    plan_picture(handle, *size, PictureFile{std::move(content)});
    return std::get<PictureFile>(handle.input).content.hold();
  }
  if (!io::is_sound(content)) {
    fail(Fault::kInput,
         "this is neither a picture ({}) nor sound ({}); save it in one of those formats",
         io::kPictureFormats, io::kSoundFormats);
  }
  if (handle.open->info().sound == nullptr && io::has_video(content))
    fail(Fault::kInput, "this is a video, which is not supported; give its frames as pictures");
  handle.open->encoder().require(Modality::kSound);
  plan_sound(handle, io::decode_sound(content, handle.open->intake().max_seconds));
}

percepta_piece describe_piece(const runtime::Plan& plan, size_t index) {
  const Size size = plan.pieces[index].size;
  const Size grid = plan.layout.pieces()[index].grid;
  percepta_piece piece{PERCEPTA_ROLE_WINDOW, size.width, size.height, grid.width, grid.height};
  if (!plan.recipe) {
    const graph::Range samples = plan.recording.windows[index].samples;
    piece.left = media::seconds_of(samples.begin);
    piece.right = media::seconds_of(samples.end());
    return piece;
  }
  const auto& [canvas, role, tile] = plan.recipe->pieces()[index];
  piece.role = static_cast<percepta_role>(role);
  piece.tile_column = tile.x;
  piece.tile_row = tile.y;
  piece.left = canvas.region.x;
  piece.top = canvas.region.y;
  piece.right = piece.left + canvas.region.width;
  piece.bottom = piece.top + canvas.region.height;
  return piece;
}

runtime::RowPositions positions_of(const percepta_plan& handle) {
  return runtime::positions_of(handle.plan.layout,
                               static_cast<families::Positions>(handle.info.tower->positions));
}

void describe_parts(percepta_plan& handle, int number) {
  using families::Layout;
  std::vector<std::string> texts;
  std::vector<percepta_part> parts;
  texts.reserve(handle.plan.layout.parts().size());  // So that they stay where they are.
  int64_t row = 0;
  for (const Layout::Part& part : handle.plan.layout.parts()) {
    std::string& text = texts.emplace_back(part.text);
    if (const size_t at = text.find(Layout::kNumber); at != std::string::npos)
      text.replace(at, Layout::kNumber.size(), std::to_string(number));
    parts.push_back({text.c_str(), row, part.rows});
    row += part.rows;
  }
  handle.texts = std::move(texts);
  handle.parts = std::move(parts);
}

void describe(percepta_plan& handle) {
  const runtime::Plan& plan = handle.plan;
  for (size_t index = 0; index < plan.pieces.size(); ++index)
    handle.pieces.push_back(describe_piece(plan, index));
  describe_parts(handle, 0);

  const Size picture = plan.recipe ? plan.recipe->picture() : Size{};
  const Size tiles = plan.recipe ? plan.recipe->tiles() : Size{};
  const runtime::Cost cost = handle.open->encoder().cost_of(plan);
  const percepta_tower_info* tower =
      plan.recipe ? handle.open->info().picture : handle.open->info().sound;
  const bool is_decoded_later = std::holds_alternative<PictureFile>(handle.input);
  handle.info = {
      .modality = static_cast<percepta_modality>(plan.modality),
      .tower = tower,
      .rows = plan.layout.rows(),
      .width = tower->width,
      .padding_rows = plan.layout.padding_rows(),
      .picture_width = picture.width,
      .picture_height = picture.height,
      .tile_columns = tiles.width,
      .tile_rows = tiles.height,
      .seconds = media::seconds_of(plan.recording.samples),
      .piece_count = handle.pieces.size(),
      .part_count = handle.parts.size(),
      .working_bytes = cost.working_bytes + (is_decoded_later ? picture.area() * kRgb : 0),
      .flops = cost.flops,
      .samples = plan.recording.samples};
  handle.info.position_count = tower->cross_attention != 0 ? 0 : positions_of(handle).next;
}

/// `fill` gives the handle its plan and its input.
template <class Fill>
percepta_status make_plan(const percepta_encoder* encoder, const char* name, percepta_plan** plan,
                          const Fill& fill) {
  return guarded([&] {
    *required(plan, "plan") = nullptr;
    auto handle = std::make_unique<percepta_plan>(
        percepta_plan{required(encoder, "encoder")->open, required(name, "path")});
    naming(handle->name, [&] {
      fill(*handle);
      describe(*handle);
    });
    *plan = handle.release();
  });
}

}  // namespace
}  // namespace percepta::api

using namespace percepta;       // NOLINT(google-build-using-namespace)
using namespace percepta::api;  // NOLINT(google-build-using-namespace)

percepta_status percepta_plan_file(const percepta_encoder* encoder, const char* path,
                                   percepta_plan** plan) {
  return make_plan(encoder, path, plan,
                   [&](percepta_plan& handle) { plan_content(handle, Content::of_file(path)); });
}

percepta_status percepta_plan_bytes(const percepta_encoder* encoder, const void* bytes, size_t size,
                                    percepta_plan** plan) {
  return make_plan(encoder, "the given bytes", plan, [&](percepta_plan& handle) {
    plan_content(
        handle,
        Content(size == 0 ? ""
                          : std::string(static_cast<const char*>(required(bytes, "bytes")), size)));
  });
}

percepta_status percepta_plan_pixels(const percepta_encoder* encoder, const uint8_t* rgb,
                                     int32_t width, int32_t height, int64_t stride,
                                     percepta_plan** plan) {
  return make_plan(encoder, "the given pixels", plan, [&](percepta_plan& handle) {
    const int64_t line = int64_t{width} * kRgb;
    if (stride != 0 && stride < line)
      fail(Fault::kArgument, "a stride of {} bytes cannot hold {} RGB pixels", stride, width);
    plan_picture(
        handle, {width, height},
        rgb == nullptr ? Input() : ImageView{rgb, {width, height}, std::max(stride, line)});
  });
}

percepta_status percepta_plan_floats(const percepta_encoder* encoder, const float* floats,
                                     int64_t count, int32_t width, int32_t height,
                                     percepta_plan** plan) {
  return make_plan(encoder, "the given floats", plan, [&](percepta_plan& handle) {
    plan_picture(handle, {width, height}, NormalisedFloats{required(floats, "floats")});
    int64_t needed = 0;
    for (const nn::Piece& piece : handle.plan.pieces) needed += piece.size.area() * kRgb;
    if (count != needed) {
      fail(Fault::kArgument,
           "{} floats were given, but the {} pieces of a picture of {} x {} have {}", count,
           handle.plan.pieces.size(), width, height, needed);
    }
    if (!are_finite({floats, floats + count})) {
      fail(Fault::kInput, "some are infinite or NaN");
    }
  });
}

percepta_status percepta_plan_samples(const percepta_encoder* encoder, const float* samples,
                                      int64_t count, int32_t rate, percepta_plan** plan) {
  return make_plan(encoder, "the given samples", plan, [&](percepta_plan& handle) {
    if (count < 0 || rate <= 0)
      fail(Fault::kArgument, "{} samples at {} Hz make no recording", count, rate);
    handle.open->encoder().require(runtime::Modality::kSound);
    io::check_length(static_cast<double>(count) / rate, handle.open->intake().max_seconds);
    if (samples == nullptr) return plan_sound(handle, io::resampled_count(count, rate));
    plan_sound(handle, rate == media::kSampleRate ? Samples(samples, samples + count)
                                                  : io::resample({samples, samples + count}, rate));
  });
}

void percepta_plan_free(percepta_plan* plan) { delete plan; }

percepta_status percepta_plan_set_number(percepta_plan* plan, int32_t number) {
  return guarded([&] {
    if (number < 0) fail(Fault::kArgument, "pictures are numbered from 0, not {}", number);
    describe_parts(*required(plan, "plan"), number);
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

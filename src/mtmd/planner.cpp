#include "mtmd/planner.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/bytes.h"
#include "mtmd/report.h"

namespace percepta::mtmd {
namespace {

constexpr int kLargestLimit = 1 << 20;

/// The most rows that llama.cpp makes of a picture, or 0 if it follows the authors' limit.
int ceiling_of(const percepta_tower_info& tower, const ProjectorFile& file) {
  return file.has(tower.llama_cpp_limit_key) ? 0 : tower.llama_cpp_max_tokens;
}

}  // namespace

Planner::Planner(Encoder encoder, const ProjectorFile& file, const mtmd_context_params& params)
    : encoder_(std::move(encoder)), least_(std::clamp(params.image_min_tokens, 0, kLargestLimit)) {
  const percepta_tower_info* tower = encoder_.tower(PERCEPTA_PICTURE);
  if (tower == nullptr || tower->lowest_max_tokens == 0) {
    least_ = 0;
  } else if (params.image_max_tokens > 0) {
    most_ = std::clamp(params.image_max_tokens, tower->lowest_max_tokens, kLargestLimit);
    least_ = std::min(least_, most_);
  } else if (const int ceiling = ceiling_of(*tower, file)) {
    ceiling_ = std::max(ceiling, least_);
  }
}

void Planner::explain(const mtmd_context_params& params) const {
  const percepta_tower_info* tower = encoder_.tower(PERCEPTA_PICTURE);
  if (tower == nullptr || (params.image_min_tokens <= 0 && params.image_max_tokens <= 0)) return;
  if (tower->lowest_max_tokens == 0) {
    report(
        GGML_LOG_LEVEL_INFO,
        fmt::format(
            "a {} model's images have a fixed size, so limits on image tokens do not apply to them",
            tower->family));
  } else if (most_ > params.image_max_tokens && params.image_max_tokens > 0) {
    report(GGML_LOG_LEVEL_WARN,
           fmt::format("this model gives at least {0} rows, so its limit on image tokens is {0}",
                       most_));
  }
}

int Planner::sample_rate() const {
  const percepta_tower_info* tower = encoder_.tower(PERCEPTA_SOUND);
  return tower != nullptr ? tower->sample_rate : PERCEPTA_SAMPLE_RATE;
}

Plan Planner::plan(const Media& media) const {
  if (media.modality == PERCEPTA_PICTURE) return plan_picture(media);
  if (media.modality == PERCEPTA_VIDEO) return plan_clip(media);
  return encoder_.plan_samples(reinterpret_cast<const float*>(media.content()), media.width,
                               sample_rate());
}

Plan Planner::plan_file(std::string_view bytes, const NamedOptions& named) const {
  const bool hears = encoder_.tower(PERCEPTA_SOUND) != nullptr;
  return encoder_
      .with({.max_tokens = std::max(most_, ceiling_),
             .track = hears ? PERCEPTA_TRACK_SOUND : PERCEPTA_TRACK_AUTO})
      .with_named(named)
      .plan_bytes(bytes);
}

int Planner::budget_for(const Media& media, const percepta_tower_info& tower) const {
  const auto cells_along = [&](uint32_t pixels) {
    return std::max<int64_t>(1, (pixels + tower.cell_side / 2) / tower.cell_side);
  };
  const int64_t cells = cells_along(media.width) * cells_along(media.height);
  const int least = least_ > 0 ? least_ : tower.llama_cpp_min_tokens;
  const int64_t budget = std::max<int64_t>({cells, least, tower.lowest_max_tokens});
  return static_cast<int>(std::min<int64_t>(budget, std::max(most_, ceiling_)));
}

Plan Planner::plan_picture(const Media& media) const {
  const percepta_tower_info* tower = encoder_.tower(PERCEPTA_PICTURE);
  const bool takes_least = tower != nullptr && tower->takes_min_tokens != 0;
  const auto within = [&](int most) {
    return encoder_.with({.min_tokens = takes_least ? least_ : 0, .max_tokens = most})
        .plan_pixels(media.content(), static_cast<int>(media.width),
                     static_cast<int>(media.height));
  };
  if (tower != nullptr && tower->cell_side > 0) {
    // Without a limit, a picture gets the authors' budget unless it is larger than that shows.
    Plan sized = within(budget_for(media, *tower));
    if (settings::is_chosen_token_limit(most_)) return sized;
    Plan usual = within(0);
    if (most_ > 0 && usual.info().rows > most_) return within(most_);
    return sized.info().rows > usual.info().rows ? sized : usual;
  }
  Plan plan = within(most_);
  return ceiling_ > 0 && plan.info().rows > ceiling_ ? within(ceiling_) : plan;
}

/// llama.cpp's limit is on each frame or pair, and Percepta's on the whole clip.
Plan Planner::plan_clip(const Media& media) const {
  constexpr double kEveryFrame = 1000;
  InputOptions options{.track = PERCEPTA_TRACK_VIDEO};
  if (settings::is_chosen_frame_rate(media.frame_rate))
    options.fps = media.frame_rate > 0 ? media.frame_rate : kEveryFrame;
  const std::string_view bytes = as_chars(media.data);
  Plan plan = encoder_.with(options).plan_bytes(bytes);
  const int64_t most = std::max(most_, ceiling_) * static_cast<int64_t>(plan.info().piece_count);
  if (most == 0 || plan.info().rows <= most) return plan;
  options.max_tokens = static_cast<int>(most);
  return encoder_.with(options).plan_bytes(bytes);
}

int Planner::most_rows() const {
  const percepta_tower_info* tower = encoder_.tower(PERCEPTA_PICTURE);
  if (tower == nullptr || tower->lowest_max_tokens == 0) return -1;
  if (most_ > 0 || ceiling_ > 0) return std::max(most_, ceiling_);
  int64_t rows = -1;
  // A strip of one line uses up a budget that a grid would round down.
  for (const auto& [width, height] : {std::pair{8192U, 8192U}, {1U << 16, 16U}}) {
    try {
      const Media picture{.width = width, .height = height, .is_placeholder = true};
      rows = std::max(rows, plan_picture(picture).info().rows);
    } catch (const Error& error) {
      if (error.status() != PERCEPTA_ERROR_INPUT) throw;
    }
  }
  return static_cast<int>(rows);
}

}  // namespace percepta::mtmd

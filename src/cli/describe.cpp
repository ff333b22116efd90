#include "cli/describe.h"

#include <fmt/ranges.h>

#include <algorithm>

namespace percepta::cli {

std::string engine_text(const Encoder& encoder) {
  const percepta_encoder_info& info = encoder.info();
  return fmt::format("{} on {} ({}), {}", percepta_precision_name(info.precision), info.device,
                     info.kernels, counted(info.threads, "thread"));
}

std::string input_text(const Plan& plan) {
  const percepta_plan_info& info = plan.info();
  const std::vector<percepta_piece> pieces = plan.pieces();
  if (info.modality == PERCEPTA_TEXT) return fmt::format("{} tokens", info.token_count);
  if (info.picture_width == 0)
    return fmt::format("{:.2f} s in {}", info.seconds, counted(std::ssize(pieces), "window"));
  const std::string size = fmt::format("{} x {} pixels", info.picture_width, info.picture_height);
  if (info.modality == PERCEPTA_VIDEO) {
    return fmt::format("{:.2f} s of {}, {} of {} frames seen as {} x {}", info.seconds, size,
                       info.frame_count, info.clip_frames, pieces[0].width, pieces[0].height);
  }
  if (info.page_count > 0) {
    return fmt::format("{} of {}, the first of {}, in {}", info.page_count,
                       counted(info.document_pages, "page"), size,
                       counted(std::ssize(pieces), "piece"));
  }
  if (info.tile_columns == 0)
    return fmt::format("{} seen as {} x {}", size, pieces[0].width, pieces[0].height);
  const bool has_overview =
      std::ranges::count(pieces, PERCEPTA_ROLE_OVERVIEW, &percepta_piece::role) > 0;
  return fmt::format("{} in {} x {} tiles{}", size, info.tile_columns, info.tile_rows,
                     has_overview ? " and an overview" : "");
}

void print_first_row(const float* rows, int64_t width) {
  fmt::print("  first row: {:.4f} ...\n  add -o rows.npy to save the rows\n",
             fmt::join(rows, rows + std::min<int64_t>(6, width), " "));
}

}  // namespace percepta::cli

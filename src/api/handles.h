// What the C API's handles hold.
#pragma once

#include <array>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "base/content.h"
#include "percepta/percepta.h"
#include "runtime/encoder.h"

namespace percepta::api {

/// How inputs are read.
struct Intake {
  int64_t max_pixels = media::kMaxPixels;
  double max_seconds = 4 * 3600;
  media::Colour background{255, 255, 255};
};

/// An encoder, with the descriptions that callers point into. Its plans share it.
class OpenEncoder {
 public:
  OpenEncoder(const formats::Model& model, runtime::Options options, const Intake& intake);
  OpenEncoder(const OpenEncoder&) = delete;
  OpenEncoder& operator=(const OpenEncoder&) = delete;

  const runtime::Encoder& encoder() const { return encoder_; }
  const Intake& intake() const { return intake_; }
  const percepta_encoder_info& info() const { return info_; }

 private:
  struct Description {
    std::string family;
    std::string placeholder;
    percepta_tower_info info{};
  };

  const percepta_tower_info* describe(runtime::Modality modality);

  runtime::Encoder encoder_;
  Intake intake_;
  std::string kernels_;
  std::array<Description, 2> towers_;
  percepta_encoder_info info_{};
};

// The forms in which a plan holds its input.
struct PictureFile {
  Content content;
};
struct NormalisedFloats {
  const float* values;
};
using Samples = std::vector<float>;
using Input = std::variant<std::monostate, PictureFile, ImageView, NormalisedFloats, Samples>;

}  // namespace percepta::api

struct percepta_encoder {
  std::shared_ptr<const percepta::api::OpenEncoder> open;
};

struct percepta_plan {
  std::shared_ptr<const percepta::api::OpenEncoder> open;
  std::string name;
  percepta::api::Input input;
  percepta::runtime::Plan plan;
  percepta_plan_info info{};
  std::vector<percepta_piece> pieces;
  std::vector<percepta_part> parts;
  std::vector<std::string> texts;  ///< Of the parts.
  std::optional<percepta::media::Prepared> prepared;
};

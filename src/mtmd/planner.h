// Plans inputs within llama.cpp's limits on image tokens.
#pragma once

#include <mtmd.h>

#include "mtmd/projector_file.h"
#include "mtmd/settings.h"

namespace percepta::mtmd {

/// A decoded picture or recording, or a clip's file.
struct Media {
  percepta_modality modality = PERCEPTA_PICTURE;
  uint32_t width = 0;  ///< For sound, its samples by 1. A clip has no size.
  uint32_t height = 0;
  std::vector<unsigned char> data;
  bool is_placeholder = false;  ///< It only serves to count tokens.
  float frame_rate = kNoFrameRate;

  const unsigned char* content() const { return is_placeholder ? nullptr : data.data(); }
  size_t decoded_bytes() const {
    return size_t{width} * height * (modality == PERCEPTA_SOUND ? sizeof(float) : 3);
  }
};

class Planner {
 public:
  /// A limit that the model cannot keep is loosened or dropped, as llama.cpp drops it.
  Planner(Encoder encoder, const ProjectorFile& file, const mtmd_context_params& params);

  const Encoder& encoder() const { return encoder_; }
  /// Without a tower for sound, the usual one, so that planning can say what is missing.
  int sample_rate() const;
  Plan plan(const Media& media) const;
  /// Enough to decode a picture's or a recording's file. A clip is heard by a model that can.
  Plan plan_file(std::string_view bytes, const NamedOptions& named = {}) const;
  /// Of any one picture, or -1 if no limit would change that.
  int most_rows() const;
  /// Logs the limits that were given but do not hold.
  void explain(const mtmd_context_params& params) const;

 private:
  Plan plan_picture(const Media& media) const;
  /// The budget of a tower that would fill any, and so scale a small picture up.
  int budget_for(const Media& media, const percepta_tower_info& tower) const;
  Plan plan_clip(const Media& media) const;

  Encoder encoder_;
  // Each is 0 if there is none.
  int least_ = 0;
  int most_ = 0;
  int ceiling_ = 0;
};

}  // namespace percepta::mtmd

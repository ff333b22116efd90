// Turns our handles into ones that llama.cpp's own libmtmd takes. Its own stay as they are.
#pragma once

#include <vector>

#include "mtmd/handles.h"

namespace percepta::mtmd {

/// Keeps upstream's copies of our bitmaps for as long as a call needs them.
class Twins {
 public:
  /// Upstream's context is needed only to open a clip.
  explicit Twins(const mtmd_context* context = nullptr) : context_(context) {}

  const mtmd_bitmap* of(const mtmd_bitmap* bitmap);

 private:
  const mtmd_context* context_;
  std::vector<upstream::Owned<mtmd_helper_video, ::mtmd_helper_video_free>> clips_;
  std::vector<upstream::Owned<mtmd_bitmap, ::mtmd_bitmap_free>> bitmaps_;
};

/// The twin that it has from now on, since upstream may change that or keep it.
mtmd_bitmap* lasting_twin(Bitmap& bitmap);

// Each gives what converts to the argument's type, until the end of the call.

template <class Value>
  requires(!HandlePointer<Value>)
Value for_upstream(Value value) {
  return value;
}

template <HandlePointer Pointer>
Pointer for_upstream(Pointer handle) {
  const auto own = as_own(handle);
  if (own == nullptr) return handle;
  if constexpr (std::is_same_v<OwnType<Pointer>, Context>) {
    return own->companion.get("this call, which is for streaming, speech or single frames");
  } else if constexpr (std::is_same_v<Pointer, mtmd_bitmap*>) {
    return lasting_twin(*own);
  } else if constexpr (requires { own->twin; }) {
    if (own->twin) return own->twin.get();
  }
  throw std::runtime_error(
      "llama.cpp's own libmtmd cannot use what Percepta has tokenized; tokenize the prompt with "
      "the context that is to encode it");
}

inline auto for_upstream(const mtmd_bitmap* bitmap) {
  struct Converted {
    const mtmd_bitmap* original;
    Twins twins;
    operator const mtmd_bitmap*() { return twins.of(original); }  // NOLINT(google-explicit-*)
  };
  return Converted{bitmap, Twins()};
}

inline auto for_upstream(const mtmd_helper_gen_audio_inp* input) {
  struct Converted {
    mtmd_helper_gen_audio_inp input;
    operator const mtmd_helper_gen_audio_inp*() const { return &input; }  // NOLINT(google-expl*)
  } converted{*input};
  converted.input.speaker_ref = for_upstream(input->speaker_ref);
  return converted;
}

}  // namespace percepta::mtmd

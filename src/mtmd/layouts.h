// The structures that Percepta reads or fills. A field that is added, moved or
// retyped might compile, and then be ignored or get another's value.
#pragma once

#include <mtmd-helper.h>

#include <cstddef>
#include <initializer_list>
#include <type_traits>

namespace percepta::mtmd {

/// Converts to anything, and so can count the fields of a structure that it initialises.
struct AnyField {
  template <class Type>
  operator Type() const;  // NOLINT(google-explicit-constructor)
};

template <class Structure, class... Fields>
constexpr size_t count_fields() {
  if constexpr (requires { Structure{Fields()..., AnyField()}; }) {
    return count_fields<Structure, Fields..., AnyField>();
  } else {
    return sizeof...(Fields);
  }
}

struct Field {
  bool has_its_type;
  size_t offset;
  bool is_present = true;
};

/// Whether it has just these fields, in this order.
template <class Structure>
constexpr bool has_fields(std::initializer_list<Field> fields) {
  size_t least_offset = 0;
  size_t count = 0;
  for (const Field& field : fields) {
    if (!field.is_present) continue;
    ++count;
    if (!field.has_its_type || field.offset < least_offset) return false;
    least_offset = field.offset + 1;
  }
  return count_fields<Structure>() == count;
}

}  // namespace percepta::mtmd

#define PERCEPTA_FIELD(Type, name) \
  percepta::mtmd::Field { std::is_same_v<decltype(Checked::name), Type>, offsetof(Checked, name) }

/// For a field that older builds may lack.
#define PERCEPTA_OPTIONAL_FIELD(Type, name)                                         \
  []<class Structure = Checked> {                                                   \
    if constexpr (requires { &Structure::name; }) {                                 \
      return percepta::mtmd::Field{std::is_same_v<decltype(Structure::name), Type>, \
                                   offsetof(Structure, name)};                      \
    } else {                                                                        \
      return percepta::mtmd::Field{.is_present = false};                            \
    }                                                                               \
  }()

#define PERCEPTA_LAYOUT(Structure, ...)                                                \
  namespace percepta::mtmd::layout_of_##Structure {                                    \
    using Checked = Structure;                                                         \
    static_assert(has_fields<Checked>({__VA_ARGS__}), #Structure " has other fields"); \
  }

PERCEPTA_LAYOUT(mtmd_context_params, PERCEPTA_FIELD(bool, use_gpu),
                PERCEPTA_FIELD(ggml_backend_dev_t, device), PERCEPTA_FIELD(bool, print_timings),
                PERCEPTA_FIELD(int, n_threads), PERCEPTA_FIELD(const char*, image_marker),
                PERCEPTA_FIELD(const char*, media_marker),
                PERCEPTA_FIELD(llama_flash_attn_type, flash_attn_type),
                PERCEPTA_FIELD(bool, warmup), PERCEPTA_FIELD(int, image_min_tokens),
                PERCEPTA_FIELD(int, image_max_tokens),
                PERCEPTA_FIELD(ggml_backend_sched_eval_callback, cb_eval),
                PERCEPTA_FIELD(void*, cb_eval_user_data), PERCEPTA_FIELD(int32_t, batch_max_tokens),
                PERCEPTA_FIELD(mtmd_progress_callback, progress_callback),
                PERCEPTA_FIELD(void*, progress_callback_user_data))
PERCEPTA_LAYOUT(mtmd_input_text, PERCEPTA_FIELD(const char*, text),
                PERCEPTA_FIELD(size_t, text_len), PERCEPTA_FIELD(bool, add_special),
                PERCEPTA_FIELD(bool, parse_special))
PERCEPTA_LAYOUT(mtmd_input_part, PERCEPTA_FIELD(const mtmd_input_text*, text),
                PERCEPTA_FIELD(const mtmd_bitmap*, bitmap))
PERCEPTA_LAYOUT(mtmd_decoder_pos, PERCEPTA_FIELD(uint32_t, t), PERCEPTA_FIELD(uint32_t, x),
                PERCEPTA_FIELD(uint32_t, y), PERCEPTA_FIELD(uint32_t, z))
PERCEPTA_LAYOUT(mtmd_helper_init_opt, PERCEPTA_FIELD(mtmd_helper_video_init_params, video_params))
PERCEPTA_LAYOUT(mtmd_helper_bitmap_wrapper, PERCEPTA_FIELD(mtmd_bitmap*, bitmap),
                PERCEPTA_FIELD(mtmd_helper_video*, video_ctx))
PERCEPTA_LAYOUT(mtmd_helper_embd_batch, PERCEPTA_FIELD(int32_t, n_tokens),
                PERCEPTA_FIELD(const float*, embd), PERCEPTA_FIELD(int32_t, n_embd),
                PERCEPTA_FIELD(const llama_pos*, pos), PERCEPTA_FIELD(int32_t, n_pos),
                PERCEPTA_FIELD(llama_seq_id, seq_id))
PERCEPTA_LAYOUT(mtmd_helper_video_init_params, PERCEPTA_FIELD(float, fps_target),
                PERCEPTA_FIELD(const char*, ffmpeg_bin_dir),
                PERCEPTA_FIELD(int64_t, timestamp_interval_ms),
                PERCEPTA_OPTIONAL_FIELD(bool, no_soundtrack),
                PERCEPTA_FIELD(const mtmd_helper_video_decoder*, decoder))
PERCEPTA_LAYOUT(mtmd_helper_cap, PERCEPTA_FIELD(bool, chat), PERCEPTA_FIELD(bool, vision),
                PERCEPTA_FIELD(bool, audio), PERCEPTA_FIELD(bool, video),
                PERCEPTA_FIELD(bool, audio_stream), PERCEPTA_OPTIONAL_FIELD(bool, audio_duplex),
                PERCEPTA_OPTIONAL_FIELD(bool, text_gen), PERCEPTA_OPTIONAL_FIELD(bool, audio_gen),
                PERCEPTA_OPTIONAL_FIELD(bool, audio_gen_spk_ref))

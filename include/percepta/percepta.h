/* Percepta turns images, audio and video into the embedding rows of a language model.
 * With CLIP or SigLIP it embeds text too, in the space of the images.
 *
 * Open an encoder, plan an input, and encode the plan into a buffer of rows x width floats.
 *
 * - A call that can fail returns a status, and percepta_last_error() then says why. Nothing
 *   aborts, exits or prints.
 * - Encoders and plans may be used from several threads at once. An encoder has one team of
 *   threads, and packs the inputs of all its callers into common passes, which they share fairly.
 * - Text is UTF-8. A pointer that a handle returns is valid as long as the handle lives.
 * - Structures only ever grow at the end. One that you fill in begins with its own size, and zero
 *   is the default of every other field: `percepta_options options = {sizeof options};`
 */
#ifndef PERCEPTA_PERCEPTA_H
#define PERCEPTA_PERCEPTA_H

/* NOLINTBEGIN(modernize-*,readability-identifier-naming): this is C. */
#include <stddef.h>
#include <stdint.h>

#if !defined(_WIN32)
#define PERCEPTA_API __attribute__((visibility("default")))
#elif defined(percepta_EXPORTS)
#define PERCEPTA_API __declspec(dllexport)
#else
#define PERCEPTA_API
#endif

/** The sample rate of most audio towers, in Hz. percepta_tower_info has a tower's own. */
#define PERCEPTA_SAMPLE_RATE 16000

#ifdef __cplusplus
extern "C" {
#endif

typedef enum percepta_status {
  PERCEPTA_OK = 0,
  PERCEPTA_ERROR_ARGUMENT = 1, /**< The call or an option is wrong. */
  PERCEPTA_ERROR_MODEL = 2,    /**< The model is damaged, incomplete or of an unknown family. */
  PERCEPTA_ERROR_INPUT = 3,    /**< This image, audio, video or text cannot be encoded. */
  PERCEPTA_ERROR_FILE = 4,
  PERCEPTA_ERROR_NETWORK = 5,
  PERCEPTA_ERROR_MEMORY = 6,
  PERCEPTA_ERROR_CANCELLED = 7,
  PERCEPTA_ERROR_INTERNAL = 8
} percepta_status;

/** Returns one line on this thread's last failure, with the file, the cause and the remedy. */
PERCEPTA_API const char* percepta_last_error(void);
/** The name of the input or file that the last failure was about, or "" if it was about none. */
PERCEPTA_API const char* percepta_last_error_input(void);
/** Returns the last failure's message without the name of its input or file. */
PERCEPTA_API const char* percepta_last_error_cause(void);
PERCEPTA_API const char* percepta_version(void);

typedef enum percepta_modality {
  PERCEPTA_PICTURE = 0,
  PERCEPTA_SOUND = 1,
  PERCEPTA_VIDEO = 2,
  PERCEPTA_TEXT = 3
} percepta_modality;

/** "picture", "sound", "video" or "text". They are numbered from 0; past the last this is NULL. */
PERCEPTA_API const char* percepta_modality_name(int modality);

/** The name of a supported family, or NULL past the last. `modality` may be NULL. */
PERCEPTA_API const char* percepta_family(size_t index, percepta_modality* modality);

typedef struct percepta_family_info {
  const char* models;          /**< The models' common names, separated by ", ". */
  const char* projectors;      /**< Its GGUFs' projector types, separated by ", ", or "". */
  int32_t reads_checkpoints;   /**< The family opens Hugging Face checkpoints. */
  const char* trained_weights; /**< The trained models that it has been checked on, or "". */
  int32_t takes_video;         /**< Some or all of its models take video as well as images. */
} percepta_family_info;

/** Gives the details of the family at that index, or NULL past the last. */
PERCEPTA_API percepta_status percepta_family_details(size_t index,
                                                     const percepta_family_info** info);

/** One of Immich's names for a model that Percepta runs, such as "ViT-B-32__openai", or NULL past
 * the last. percepta_open() takes it after "immich:", and then prepares inputs as Immich does. */
PERCEPTA_API const char* percepta_immich_model(size_t index);

typedef struct percepta_device_info {
  const char* name; /**< The value for the option `device`: "cpu", "cuda", "vulkan:1". */
  const char* description;
} percepta_device_info;

/** Gives one of the devices that this build can use on this machine, or NULL past the last. The
 * first call starts their drivers. */
PERCEPTA_API percepta_status percepta_device(size_t index, const percepta_device_info** device);

/* Encoders ------------------------------------------------------------------------------------ */

typedef struct percepta_encoder percepta_encoder;

typedef enum percepta_precision {
  /** int16 on x86 with AVX2 and no AMX, else bf16 where the hardware has it, else f32. */
  PERCEPTA_PRECISION_AUTO = 0,
  PERCEPTA_PRECISION_F32 = 1,
  PERCEPTA_PRECISION_BF16 = 2,
  PERCEPTA_PRECISION_INT8 = 3,
  PERCEPTA_PRECISION_INT16 = 4
} percepta_precision;

/** "auto", "f32" and so on. Precisions are numbered from 0, and past the last this gives NULL. */
PERCEPTA_API const char* percepta_precision_name(int precision);

typedef enum percepta_log_level { PERCEPTA_INFO = 0, PERCEPTA_WARNING = 1 } percepta_log_level;

/** Which track of a video or an animation is encoded. */
typedef enum percepta_track {
  /** A video's frames if the model takes video, else its audio. An animation is an image. */
  PERCEPTA_TRACK_AUTO = 0,
  PERCEPTA_TRACK_VIDEO = 1, /**< The frames, of an animated GIF or WebP too. */
  PERCEPTA_TRACK_SOUND = 2
} percepta_track;

typedef enum percepta_option_type {
  PERCEPTA_OPTION_FLAG = 0,    /**< "true" or "false". */
  PERCEPTA_OPTION_INTEGER = 1, /**< "0" leaves the choice to the model. */
  PERCEPTA_OPTION_NUMBER = 2,  /**< "0" leaves the choice to the model here too. */
  PERCEPTA_OPTION_CHOICE = 3,
  PERCEPTA_OPTION_COLOUR = 4, /**< "white", "black" or "RRGGBB". */
  PERCEPTA_OPTION_TEXT = 5    /**< A prompt's name or a list of pages, or "" for the default. */
} percepta_option_type;

typedef struct percepta_option_info {
  const char* name; /**< Such as "max_frames". */
  percepta_option_type type;
  const char* help;
  const char* choices; /**< The values of a choice, with "|" between them; otherwise "". */
} percepta_option_info;

/** Gives one of the options that shape an input's rows, or NULL past the last. */
PERCEPTA_API percepta_status percepta_input_option(size_t index,
                                                   const percepta_option_info** option);

/** An input option with its value as text. Every input option can be given this way, even one
 * that has no field in the structures below. */
typedef struct percepta_named_option {
  const char* name;
  const char* value;
} percepta_named_option;

typedef struct percepta_options {
  size_t struct_size;
  percepta_precision precision;
  /** One of percepta_device()'s names, or "auto" for "cuda" if that is among them, else "cpu". */
  const char* device;
  /** The threads that all callers share. By default one for each core that the process may use. */
  int32_t threads;
  /** `min_tokens` and `max_tokens` replace the model's limits on an input's tokens. A model that
   * has no such limits refuses both. */
  int32_t min_tokens;
  int32_t max_tokens;
  /** Nonzero asks for one vector per image or text, from a tower that has a pooled output. */
  int32_t pool;
  /** Pieces run together while their working memory stays under this many bytes. Inputs that wait
   * for their turn are decoded ahead within eight times as many, and at most 1 GiB. */
  int64_t memory_budget;
  /** Larger inputs are refused. By default 2^28 pixels, four hours and 2^20 rows. */
  int64_t max_pixels;
  double max_seconds;
  int64_t max_rows;
  /** The red, green and blue that show through a transparent image. By default the model's
   * choice, which is white for all but Inkling 2. */
  const uint8_t* background;
  /** The log receives warnings and remarks on any thread, for as long as the encoder lives. */
  void (*log)(percepta_log_level level, const char* message, void* user);
  /** `download` receives a download's progress in bytes. Returning nonzero cancels it. */
  int (*download)(const char* file, int64_t done, int64_t total, void* user);
  void* user;
  /** A model with a larger header or JSON file is refused. By default 64 MiB. */
  int64_t max_metadata_bytes;
  /** The rows of the latest pieces are kept within this many bytes, so that an input or a tile that
   * comes again is not encoded again. The very latest input's are kept whatever their size. By
   * default only jobs have a cache, of 64 MiB. */
  int64_t cache_bytes;
  /** Nonzero to describe and plan without downloading a hub's model whole. Encoding then fails,
   * unless the weights are in the hub's cache already. */
  int32_t headers_only;
  /** `fps` and `max_frames` replace the model's own frame rate and frame limit for video. */
  double fps;
  int32_t max_frames;
  percepta_track track;
  /** Nonzero to decode a JPEG at a half, a quarter or an eighth of its size, where the model
   * shrinks it further still. That is faster, but the rows are no longer the reference's. */
  int32_t reduced_decoding;
  /** Nonzero, with `pool`, for vectors of unit length, whose dot product is their cosine. */
  int32_t normalize;
  /** Options of an input by name. They replace the fields above. */
  const percepta_named_option* named;
  size_t named_count;
  /** Nonzero to keep an input's warnings out of the log. percepta_plan_warning() still has them. */
  int32_t quiet_inputs;
  /** Nonzero to open a model with tensors or settings that its family does not read. Its rows may
   * then be wrong, and a warning names those parts. A damaged second tower is left out. */
  int32_t allow_unused;
  /** A file that takes more seconds than this to plan is refused. By default there is no limit. */
  double max_read_seconds;
} percepta_options;

/** `model` is a GGUF file, a checkpoint's folder, or a hub name:
 * "owner/name[@revision][:file.gguf]". The tensors are checked, but a tower's weights are read only
 * when it is first used. `options` may be NULL. */
PERCEPTA_API percepta_status percepta_open(const char* model, const percepta_options* options,
                                           percepta_encoder** encoder);

/** The options that may differ from one input to the next. */
typedef struct percepta_input_options {
  size_t struct_size;
  int32_t min_tokens;
  int32_t max_tokens;
  int32_t pool;
  double fps;
  int32_t max_frames;
  percepta_track track;
  int32_t normalize;
} percepta_input_options;

/** Makes a second handle to the same weights, threads and cache, with these options in place of the
 * first's. It costs no more than a plan. Plans of both may be in one batch. Close each of them. */
PERCEPTA_API percepta_status percepta_with_options(const percepta_encoder* encoder,
                                                   const percepta_input_options* options,
                                                   percepta_encoder** view);
/** Makes such a second handle, with only the `count` named options changed. */
PERCEPTA_API percepta_status percepta_with_named_options(const percepta_encoder* encoder,
                                                         const percepta_named_option* options,
                                                         size_t count, percepta_encoder** view);
/** The value that an option of an input has in this handle, or NULL if there is no such option. */
PERCEPTA_API const char* percepta_option_value(const percepta_encoder* encoder, const char* name);
/** Closes an encoder. Its plans, tickets and other handles stay valid. NULL is ignored. */
PERCEPTA_API void percepta_close(percepta_encoder* encoder);
/** Reads a tower's weights now, so that the first input does not wait for them. */
PERCEPTA_API percepta_status percepta_load(const percepta_encoder* encoder,
                                           percepta_modality modality);

/** How the language model numbers the rows. */
typedef enum percepta_positions {
  PERCEPTA_POSITIONS_CONSECUTIVE = 0,
  PERCEPTA_POSITIONS_MROPE = 1,  /**< A row has three positions: time, line and column. */
  PERCEPTA_POSITIONS_SHARED = 2, /**< All the rows of a grid have one position. */
  /** A row has four positions: its own, its column, its line, and the number of the image. */
  PERCEPTA_POSITIONS_XDROPE = 3
} percepta_positions;

typedef struct percepta_tower_info {
  const char* family;
  int64_t parameters;
  int64_t weight_bytes; /**< About what its weights take once loaded. */
  int64_t width;        /**< The number of floats in a row. */
  /** The token that stands for the rows in the reference's prompt, or "". */
  const char* placeholder;
  percepta_positions positions;
  /** The rows of a piece must attend to each other in both directions. */
  int32_t non_causal;
  /** The rows stay out of the sequence, and are the keys and values of cross-attention. */
  int32_t cross_attention;
  /** A row is 1 + deepstack vectors: the input, then what is added after each first layer. */
  int32_t deepstack;
  int32_t sample_rate; /**< The rate to which audio is resampled; 0 for any other tower. */
  /** The rows take no places of their own: row i is added to the embedding of token i. */
  int32_t added_to_tokens;
  int32_t takes_min_tokens;
  /** The lowest `max_tokens` that it can keep to, or 0 if it takes no such limit. */
  int32_t lowest_max_tokens;
  /** The model has tensors or settings that the family does not know, and `allow_unused` was given.
   */
  int32_t has_unused_parts;
  /** The most tokens that a text tower reads, its markers included. */
  int32_t context_length;
  /** In a text tower, an image's logit for a text is logit_scale * cosine + logit_bias. The
   * scale is the exponential of the checkpoint's, or 0 if that has none. */
  double logit_scale;
  double logit_bias;
  /** The highest `min_tokens` that it can keep to, or 0 if it takes no such limit. */
  int32_t highest_min_tokens;
  /** The most rows that llama.cpp makes of an image, or 0 if that is the authors' limit. */
  int32_t llama_cpp_max_tokens;
  /** The GGUF key with which a file may state its own limit in place of that one, or "". */
  const char* llama_cpp_limit_key;
  int32_t is_pooled;         /**< Under these options it gives one vector for each piece. */
  int32_t llama_cpp_streams; /**< llama.cpp can take this tower's audio as a stream. */
  /** If a tower scales any image to fill `max_tokens`, these are the side in pixels of a row's
   * square, and the fewest rows that llama.cpp makes of an image. Otherwise both are 0. */
  int32_t cell_side;
  int32_t llama_cpp_min_tokens;
  /** What llama.cpp adds after an image's rows, where the authors leave that to the prompt. */
  const char* llama_cpp_text_after;
} percepta_tower_info;

typedef struct percepta_encoder_info {
  const percepta_tower_info* picture; /**< NULL if there is no such tower. */
  const percepta_tower_info* sound;
  percepta_precision precision; /**< The precision in use, which is never AUTO. */
  const char* device;
  const char* kernels;
  int32_t threads;
  const percepta_tower_info* video; /**< The image tower, if it takes video too. */
  const percepta_tower_info* text;  /**< NULL also if its tokenizer is missing. */
  int32_t pools;                    /**< The option `pool` may be set. */
  const char* pool_error; /**< Why a family that pools cannot with this model, or else "". */
  const char* text_error; /**< Why the model's tower for text cannot be used, or else "". */
} percepta_encoder_info;

PERCEPTA_API const percepta_encoder_info* percepta_describe(const percepta_encoder* encoder);
/** The tower that takes that kind of input, or NULL. */
PERCEPTA_API const percepta_tower_info* percepta_tower(const percepta_encoder* encoder,
                                                       percepta_modality modality);

/** Gives a fingerprint that tells models apart, whatever their names. It hashes the weights of the
 * towers for images and audio, which it reads, and the settings that those towers use. It is no
 * defence against forgery. */
PERCEPTA_API percepta_status percepta_fingerprint(const percepta_encoder* encoder,
                                                  uint64_t* fingerprint);
/** Gives the fingerprint of one tower. The video tower's includes the settings for video. */
PERCEPTA_API percepta_status percepta_tower_fingerprint(const percepta_encoder* encoder,
                                                        percepta_modality modality,
                                                        uint64_t* fingerprint);

/** Measures, in about a tenth of a second, the most operations a second that the device can do in
 * the encoder's precision, with operands that never leave the registers. */
PERCEPTA_API percepta_status percepta_measure_peak(const percepta_encoder* encoder, double* flops);

/* Plans --------------------------------------------------------------------------------------- */

/** An input, and all that is known of its rows before they are computed. */
typedef struct percepta_plan percepta_plan;

/** Sets `takes` to nonzero if the file's header is that of something which this model encodes. It
 * tells a folder's media from the other files there; planning may still fail. */
PERCEPTA_API percepta_status percepta_takes_file(const percepta_encoder* encoder, const char* path,
                                                 int32_t* takes);
/** Gives the percepta_modality of a file's bytes by their header, whatever the model, or -1 if they
 * are in no format that Percepta reads. An animation is an image. */
PERCEPTA_API percepta_status percepta_identify(const void* bytes, size_t size, int32_t* modality);
/** Sets `is_picture` to nonzero if the bytes start as those of an image do. Unlike
 * percepta_identify(), it opens no video or recording, and so is always quick. */
PERCEPTA_API percepta_status percepta_is_picture(const void* bytes, size_t size,
                                                 int32_t* is_picture);
/** Writes a file's SHA-256, by which jobs know an input, as 64 hexadecimal digits and a zero. */
PERCEPTA_API percepta_status percepta_hash_file(const char* path, char digest[65]);

/** Plans an image, a recording or a video, told apart by content. The file of a video or of a long
 * recording is read again when it is encoded, and so must not be changed until then. */
PERCEPTA_API percepta_status percepta_plan_file(const percepta_encoder* encoder, const char* path,
                                                percepta_plan** plan);
/** Plans an input from a file's bytes, which are copied. */
PERCEPTA_API percepta_status percepta_plan_bytes(const percepta_encoder* encoder, const void* bytes,
                                                 size_t size, percepta_plan** plan);
/** Plans 8-bit RGB pixels, which must outlive the plan. `stride` is the bytes from one line to the
 * next, or 0 if there is no gap. With NULL pixels the plan only describes an image of that size. */
PERCEPTA_API percepta_status percepta_plan_pixels(const percepta_encoder* encoder,
                                                  const uint8_t* rgb, int32_t width, int32_t height,
                                                  int64_t stride, percepta_plan** plan);
/** Plans an image whose original size is `width` by `height`, and which you have resized, tiled and
 * normalised yourself. Give its plan's pieces one after another, each as [3, height, width] in the
 * piece's own size. The `count` floats must outlive the plan. */
PERCEPTA_API percepta_status percepta_plan_floats(const percepta_encoder* encoder,
                                                  const float* floats, int64_t count, int32_t width,
                                                  int32_t height, percepta_plan** plan);
/** Plans `count` mono samples between -1 and 1, which are copied. With NULL samples the plan only
 * describes a recording of that length. */
PERCEPTA_API percepta_status percepta_plan_samples(const percepta_encoder* encoder,
                                                   const float* samples, int64_t count,
                                                   int32_t rate, percepta_plan** plan);
/** Plans `count` video frames, each as for percepta_plan_pixels(), with their times in seconds.
 * `seconds` is when the last one ends, or 0 if it lasts as long as most. All are taken, unless the
 * options give a rate or allow fewer. With NULL frames the plan only describes such a video. */
PERCEPTA_API percepta_status percepta_plan_frames(const percepta_encoder* encoder,
                                                  const uint8_t* const* frames, const double* times,
                                                  size_t count, int32_t width, int32_t height,
                                                  int64_t stride, double seconds,
                                                  percepta_plan** plan);
/** Plans `size` bytes of UTF-8, at most 1 MiB. They are tokenized now, and padded and truncated as
 * the model was trained. Without pooling, each token gives a row. */
PERCEPTA_API percepta_status percepta_plan_text(const percepta_encoder* encoder, const char* text,
                                                size_t size, percepta_plan** plan);
/** NULL is ignored. */
PERCEPTA_API void percepta_plan_free(percepta_plan* plan);

/* These three change a plan, which no other thread may use meanwhile. */

/** Says which of its prompt's images this is, from 0, since some families write that into their
 * markers. The plan's parts must be asked for again. */
PERCEPTA_API percepta_status percepta_plan_set_number(percepta_plan* plan, int32_t number);
/** Decodes and preprocesses now, on this thread alone, so that it can overlap an earlier input's
 * encoding. Otherwise encoding does it. A video then takes several threads, and is held whole. */
PERCEPTA_API percepta_status percepta_plan_prepare(percepta_plan* plan);
/** For a buffer in a GPU's memory: its rows are written only after the work that is on this
 * cudaStream_t when the plan is submitted or encoded. By default that is the legacy default stream.
 * Once encoding has ended, any stream may read them. */
PERCEPTA_API percepta_status percepta_plan_set_stream(percepta_plan* plan, void* stream);

typedef struct percepta_plan_info {
  percepta_modality modality;
  const percepta_tower_info* tower;
  int64_t rows;
  int64_t width;
  /** This many of the last rows are padding to a fixed length, and must be masked. */
  int64_t padding_rows;
  /** Text resumes this many positions after the first row's. Marker text is not counted. */
  int64_t position_count;
  int32_t picture_width; /**< The upright size in pixels, of an image or a video's frames. */
  int32_t picture_height;
  int32_t tile_columns; /**< 0 if the image is not tiled. */
  int32_t tile_rows;
  double seconds;
  size_t piece_count;
  size_t part_count;
  int64_t working_bytes; /**< The memory needed, besides the weights and your buffer. */
  double flops;          /**< The operations of its matrix products. */
  int64_t samples;       /**< The length of audio, in samples at the tower's rate. */
  size_t frame_count;    /**< How many of a video's frames are sampled. */
  int64_t clip_frames;   /**< How many frames the video has. */
  const int32_t* tokens; /**< A text's ids, with its markers and padding. */
  size_t token_count;
  /** What decoding and preprocessing cost, roughly, in operations that take as long as `flops`'. */
  double preparing_flops;
  /** Time, line and column of the last token before the first row, counted as the rows' are. All
   * three are -1, as for any text, except for MiniCPM-V 4.7. */
  int32_t marker_position[3];
  /** A document's modality is that of an image, and its size is that of the first page taken. */
  size_t page_count;      /**< The pages that are taken of a document; 0 for any other input. */
  int32_t document_pages; /**< How many pages the document has. */
} percepta_plan_info;

typedef enum percepta_role {
  PERCEPTA_ROLE_WHOLE = 0,
  PERCEPTA_ROLE_TILE = 1,
  PERCEPTA_ROLE_OVERVIEW = 2,
  PERCEPTA_ROLE_WINDOW = 3, /**< A span of audio. */
  PERCEPTA_ROLE_FRAMES = 4  /**< One frame of a video, or a pair. */
} percepta_role;

/** A piece goes through the tower as one sequence, such as a tile or a window of audio. */
typedef struct percepta_piece {
  percepta_role role;
  int32_t width; /**< In pixels; for audio, frames by 1; for text, tokens by 1. */
  int32_t height;
  int32_t grid_width; /**< The size of the grid that the piece's rows form. */
  int32_t grid_height;
  int32_t tile_column;
  int32_t tile_row;
  /** The piece's region of the input, in pixels or in seconds (left to right), without padding. */
  double left;
  double top;
  double right;
  double bottom;
  double time; /**< In a video, the time of the piece's first frame. */
} percepta_piece;

/** One of the frames that are taken of a video. */
typedef struct percepta_frame {
  int64_t number; /**< The index among all the video's frames, from 0. */
  /** The frame's time in seconds. Where the rate varies, this is the instant that was sampled, so a
   * frame that is shown for long may be sampled again. */
  double time;
} percepta_frame;

/** One of the pages that are taken of a document. Each is an image of the prompt. */
typedef struct percepta_page {
  int32_t number; /**< The page's number in the document, from 1. */
  int32_t width;  /**< The size in pixels, to which its pieces' regions refer. */
  int32_t height;
  size_t first_piece;
  size_t piece_count;
  int64_t first_row;
  int64_t rows;
} percepta_page;

/** A part of the prompt: marker text to be tokenized, and then rows. Either may be empty. */
typedef struct percepta_part {
  const char* text;
  int64_t first_row;
  int64_t rows;
} percepta_part;

PERCEPTA_API const percepta_plan_info* percepta_plan_describe(const percepta_plan* plan);
/** These four give NULL past the last. */
PERCEPTA_API const percepta_piece* percepta_plan_piece(const percepta_plan* plan, size_t index);
PERCEPTA_API const percepta_part* percepta_plan_part(const percepta_plan* plan, size_t index);
PERCEPTA_API const percepta_frame* percepta_plan_frame(const percepta_plan* plan, size_t index);
PERCEPTA_API const percepta_page* percepta_plan_page(const percepta_plan* plan, size_t index);
/** Gives a warning about this input, without its name, or NULL past the last. Encoding a video
 * or a long recording may add warnings. */
PERCEPTA_API const char* percepta_plan_warning(const percepta_plan* plan, size_t index);
/** Writes time, line and column for each row, counted from the first row's position. Without
 * M-RoPE the three are equal. Under XD-RoPE, line and column are those within the image, or -1
 * for a row that has its own position on every axis. MiniCPM-V 4.7's start at -1, the position of
 * the marker before them. `capacity` counts integers. */
PERCEPTA_API percepta_status percepta_plan_positions(const percepta_plan* plan, int32_t* positions,
                                                     size_t capacity);

/** Writes the input as the model's preprocessing receives it: an image's upright 8-bit RGB pixels,
 * those of each frame or page that is taken, a recording's mono floats, or a text's 32-bit ids.
 * `capacity` counts bytes. */
PERCEPTA_API percepta_status percepta_plan_decode(const percepta_plan* plan, void* input,
                                                  size_t capacity);

/* Encoding ------------------------------------------------------------------------------------ */

/** Both callbacks are called on the thread that passed them, shortly after the event. */
typedef struct percepta_hooks {
  size_t struct_size;
  /** `progress` receives the share of the work that is done. Returning nonzero cancels the rest. */
  int (*progress)(double done, void* user);
  /** `trace` receives each step that has run: an operation of the graph, "load" or "prepare".
   * Tracing waits for a GPU after each step, which slows it down. */
  void (*trace)(const char* step, double flops, double milliseconds, void* user);
  void* user;
  /** Nonzero traces without waiting for a GPU. Only "load" and "prepare" are then timed right. */
  int32_t coarse;
} percepta_hooks;

/** These two plan as percepta_plan_file() and percepta_plan_bytes() do, but can be cancelled, since
 * a recording, a video or a document may take long to read. Of the hooks, which may be NULL, only
 * the progress counts. It is told 0 about every 100 ms, and so never of a quick plan. A plan that
 * is finished before it can be stopped is still given. */
PERCEPTA_API percepta_status percepta_plan_file_with_hooks(const percepta_encoder* encoder,
                                                           const char* path,
                                                           const percepta_hooks* hooks,
                                                           percepta_plan** plan);
PERCEPTA_API percepta_status percepta_plan_bytes_with_hooks(const percepta_encoder* encoder,
                                                            const void* bytes, size_t size,
                                                            const percepta_hooks* hooks,
                                                            percepta_plan** plan);

/** Writes rows x width floats, in the order of the prompt. `capacity` counts floats, and `hooks`
 * may be NULL. After a failure the buffer is undefined, and the encoder is as good as before. On a
 * "cuda" device, the buffer may be in that GPU's memory. */
PERCEPTA_API percepta_status percepta_encode(const percepta_plan* plan, float* rows,
                                             size_t capacity, const percepta_hooks* hooks);
/** Encodes `count` plans of one encoder, each into a buffer of its own. Their pieces are
 * packed into common passes. If one fails, all do; tickets give each its own status. */
PERCEPTA_API percepta_status percepta_encode_batch(const percepta_plan* const* plans,
                                                   float* const* rows, const size_t* capacities,
                                                   size_t count, const percepta_hooks* hooks);

typedef struct percepta_buffer {
  float* data;
  size_t capacity;     /**< The number of floats that the buffer holds. */
  int32_t cuda_device; /**< The number of the GPU whose memory it is, or -1 for the host's. */
} percepta_buffer;

/** Memory for rows that are to stay where they were computed: the GPU's on a "cuda" device, and
 * otherwise the host's. It may outlive the encoder. */
PERCEPTA_API percepta_status percepta_allocate(const percepta_encoder* encoder, size_t capacity,
                                               const percepta_buffer** buffer);
/** On a GPU it first waits for all of that GPU's streams. NULL is ignored. */
PERCEPTA_API void percepta_buffer_free(const percepta_buffer* buffer);

/** A plan that is being encoded, while its caller does something else. */
typedef struct percepta_ticket percepta_ticket;

/** Starts to encode `count` plans of one encoder, and gives a ticket for each. Each succeeds or
 * fails by itself. The plans may be freed at once, but the buffers, and any pixels or floats that
 * the plans borrow, must outlive the tickets. */
PERCEPTA_API percepta_status percepta_submit(const percepta_plan* const* plans, float* const* rows,
                                             const size_t* capacities, size_t count,
                                             percepta_ticket** tickets);
/** Gives a ticket for one plan, of which only as much is encoded as has been waited for. The
 * buffer is in the host's memory, and must not be written to until the ticket has finished. */
PERCEPTA_API percepta_status percepta_submit_on_demand(const percepta_plan* plan, float* rows,
                                                       size_t capacity, percepta_ticket** ticket);
/** Waits until the first `count` rows of such a ticket have been written. */
PERCEPTA_API percepta_status percepta_wait_for_rows(const percepta_ticket* ticket, int64_t count);
/** Sets `room` to nonzero if a further plan would help to keep the device busy. To go through many
 * inputs in little memory, submit while there is room, and otherwise wait for the oldest. */
PERCEPTA_API percepta_status percepta_has_room(const percepta_encoder* encoder, int32_t* room);
/** Waits until the plan is encoded, and returns its status. Of the hooks, which may be NULL, only
 * the progress counts. */
PERCEPTA_API percepta_status percepta_wait(const percepta_ticket* ticket,
                                           const percepta_hooks* hooks);

typedef struct percepta_ticket_info {
  size_t struct_size;
  int32_t finished;      /**< percepta_wait() would return at once. */
  int32_t cached;        /**< All of the input's rows came from the cache. */
  double done;           /**< The share of the work that is done, from 0 to 1. */
  double seconds;        /**< Its share of the time that the encoder has worked. */
  int64_t cached_pieces; /**< How many of its pieces took their rows from the cache. */
} percepta_ticket_info;

PERCEPTA_API percepta_status percepta_poll(const percepta_ticket* ticket,
                                           percepta_ticket_info* info);
/** Cancels what is left of the work, and returns at once. NULL is ignored. */
PERCEPTA_API void percepta_cancel(const percepta_ticket* ticket);
/** Cancels too, and waits until the buffer is no longer written to. NULL is ignored. */
PERCEPTA_API void percepta_ticket_free(percepta_ticket* ticket);

/* Files from strangers ------------------------------------------------------------------------ */

/** The one argument with which a child process is started. */
#define PERCEPTA_CHILD_ARGUMENT "--child"

typedef struct percepta_isolation {
  size_t struct_size;
  /** The path of the `percepta` command of this release, or of any program that calls
   * percepta_run_child() when it is given that argument. By default the running program. */
  const char* program;
  /** The time in which a child must open a file or draw one page. By default 30 seconds. */
  double max_seconds;
  /** The children for PDFs have equal shares of this memory, which is by default 4 GiB. */
  int64_t max_bytes;
  /** The most children that run at once for PDFs, and again for MP4s. By default 4. */
  int32_t max_children;
} percepta_isolation;

/** A small PDF can take hours and gigabytes to draw, and a small MP4 gigabytes to open, in calls
 * that cannot be stopped. After this call, the whole process opens and draws PDFs in child
 * processes, and has a child try each MP4 before it is planned. A child is killed at a limit, or
 * when its work is cancelled. The rows stay the same. NULL ends the use of children. */
PERCEPTA_API percepta_status percepta_isolate(const percepta_isolation* isolation);
/** Answers the parent's request on standard input. The program must then end with _Exit(), since
 * work that passed a limit is still running. */
PERCEPTA_API percepta_status percepta_run_child(void);

/* Outputs, which appear whole or not at all ---------------------------------------------------- */

/** Writes float32 [count, width] in NumPy's format. */
PERCEPTA_API percepta_status percepta_save_npy(const char* path, const float* rows, int64_t count,
                                               int64_t width);
/** Writes float32 [count, width] as a safetensors file, whose one tensor is named "rows". */
PERCEPTA_API percepta_status percepta_save_safetensors(const char* path, const float* rows,
                                                       int64_t count, int64_t width);
/** Writes a PNG of what the model saw: the input, with its tiles or windows, and the plan's `rows`
 * coloured by their three principal components. */
PERCEPTA_API percepta_status percepta_draw(const percepta_plan* plan, const float* rows,
                                           const char* path);

typedef struct percepta_written {
  size_t struct_size;
  int64_t bytes_before; /**< The size of the same tensors in the model that was read. */
  int64_t bytes;
  int64_t tensors;
  int64_t narrowed;   /**< Matrices in the type that was asked for. */
  int64_t kept_wider; /**< Matrices that are too sensitive for it, or do not fit its blocks. */
  double error;       /**< What was added to the weights that changed, relative to their length. */
  double worst_error; /**< The relative error of the tensor that changed most. */
} percepta_written;

/** Converts a checkpoint's encoder to an mmproj, or quantizes one. `type` is that of the matrices:
 * "f32", "f16", "bf16", "q8_0", "q4_0", "q4_1", "q5_0", "q5_1", or "q2_k" to "q6_k". No file but
 * another GGUF is ever replaced. Of the options, the threads and the callbacks count, and of the
 * hooks, the progress. The last three arguments may be NULL. */
PERCEPTA_API percepta_status percepta_write_gguf(const char* model, const char* path,
                                                 const char* type, const percepta_options* options,
                                                 const percepta_hooks* hooks,
                                                 percepta_written* written);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*,readability-identifier-naming) */

#endif

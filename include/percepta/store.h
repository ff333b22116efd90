/* Jobs, which store the rows of many files, and the reading and searching of what they stored.
 * The conventions are those of percepta.h. docs/jobs.md and docs/vectors.md describe the files. */
#ifndef PERCEPTA_STORE_H
#define PERCEPTA_STORE_H

/* NOLINTBEGIN(modernize-*,readability-identifier-naming): this is C. */
#include "percepta/percepta.h"

#ifdef __cplusplus
extern "C" {
#endif

/** A log receives warnings and remarks about stored rows, on the thread that made the call. */
typedef void (*percepta_log)(percepta_log_level level, const char* message, void* user);

/* Jobs ---------------------------------------------------------------------------------------- */

typedef enum percepta_outcome {
  PERCEPTA_ENCODED = 0,
  PERCEPTA_COPIED = 1, /**< Another file has the same content, and its rows were copied. */
  PERCEPTA_FAILED = 2,
  PERCEPTA_FAILED_BEFORE = 3, /**< The input failed in an earlier run too, and has not changed. */
  PERCEPTA_SKIPPED = 4        /**< The file was found in a folder, and is no media for the model. */
} percepta_outcome;

/** What became of one input. It is valid during the call that it is given to. */
typedef struct percepta_result {
  percepta_outcome outcome;
  const char* input;
  const char* output;        /**< The file that has the rows, or "". */
  const char* error;         /**< Why the input failed, or "". */
  const percepta_plan* plan; /**< NULL unless the input has rows. */
  const float* rows;
  double seconds;        /**< The input's share of the time that the encoder has worked. */
  int64_t cached_pieces; /**< How many of its pieces took their rows from the cache. */
} percepta_result;

typedef struct percepta_job {
  size_t struct_size;
  const char* const* inputs; /**< Files and folders. "-" is standard input. */
  size_t input_count;
  const char* list; /**< A file with a further input on each line, or NULL. */
  /** A folder or, for pooled vectors, a name that ends in ".npy". With NULL nothing is stored. */
  const char* output;
  const char* format; /**< "npy" or "safetensors", for a folder's files. By default "npy". */
  /** Names or relative paths to leave out, which may have wildcards. The job remembers them. */
  const char* const* exclude;
  size_t exclude_count;
  int32_t reset_exclude; /**< Nonzero to forget the patterns of earlier runs. */
  int32_t prune;         /**< Nonzero to delete the rows that are stale. */
  /** `report` receives each input that was not finished before. Returning nonzero stops the run. */
  int (*report)(const percepta_result* result, void* user);
  /** `progress` receives how many of those inputs are done. Returning nonzero stops the run. */
  int (*progress)(double done, int64_t total, void* user);
  percepta_log log;
  void* user;
} percepta_job;

/** Each field counts inputs. */
typedef struct percepta_job_summary {
  size_t struct_size;
  int64_t encoded;
  int64_t copied;
  int64_t finished_before; /**< Files that were moved or renamed are among these. */
  int64_t failed;
  int64_t failed_before;
  int64_t skipped;
  int64_t excluded; /**< An excluded folder counts once. */
  /** Stale inputs were deleted, changed or excluded. `prune` deletes their rows. */
  int64_t stale;
  /** Absent inputs lie in folders that are missing or empty. Their rows are never deleted. */
  int64_t absent;
} percepta_job_summary;

/** Runs a job, or resumes it: only inputs whose content is new are encoded. An input that fails
 * does not fail the call. The callbacks are called on this thread. `summary` may be NULL. */
PERCEPTA_API percepta_status percepta_encode_files(const percepta_encoder* encoder,
                                                   const percepta_job* job,
                                                   percepta_job_summary* summary);

typedef struct percepta_output_info {
  size_t struct_size;
  int32_t is_array; /**< The name is that of an array which has its list or its job. */
  /** The precision in which a job there goes on, or AUTO if it has no rows yet. */
  percepta_precision precision;
} percepta_output_info;

/** Says what a job's `output` holds already, which decides how its encoder is opened. */
PERCEPTA_API percepta_status percepta_describe_output(const char* output,
                                                      percepta_output_info* info);

/* Reading and searching, which change nothing on disk ------------------------------------------ */

typedef enum percepta_likeness {
  PERCEPTA_EQUAL = 0,      /**< The files have the same bytes. */
  PERCEPTA_NEAR_EQUAL = 1, /**< The files differ only in size, format or quality. */
  PERCEPTA_SIMILAR = 2     /**< Only their vectors are near. */
} percepta_likeness;

/** Neighbouring stored rows that come from one input. */
typedef struct percepta_source {
  const char* input;
  int64_t first_row;
  int64_t rows;
  double time;  /**< In a video or a recording, these rows' seconds. Otherwise it is negative. */
  float score;  /**< The cosine to the query or, among duplicates, to the group's first. */
  int32_t page; /**< In a document, these rows' page, from 1. Otherwise it is 0. */
  const char* kind; /**< "picture", "video", "sound" or "document". */
  /* These three are "" or negative in what an earlier release stored. */
  const char* date; /**< The day on which it was made, as "2019-06-30". */
  const char* sha256;
  int64_t bytes;
  /** The sources of one hit, or of one group of duplicates, follow one another and have the same
   * number here. */
  size_t group;
  percepta_likeness likeness; /**< Among duplicates, the weakest in the group. */
} percepta_source;

typedef struct percepta_found {
  const percepta_source* sources;
  size_t source_count;
  float* values; /**< float32 [rows, width], which you may change. It is NULL from an index. */
  int64_t rows;
  int64_t width;
} percepta_found;

/** NULL is ignored. */
PERCEPTA_API void percepta_found_free(const percepta_found* found);

/** Reads all the current rows of an array or of a job's folder. `log` may be NULL. */
PERCEPTA_API percepta_status percepta_read_stored(const char* path, percepta_log log, void* user,
                                                  const percepta_found** found);

/** The pooled vectors of an array or of a job's folder, as they were when it was opened. It may be
 * searched from several threads at once. */
typedef struct percepta_index percepta_index;

typedef struct percepta_index_info {
  const char* model; /**< The name by which the model that made the vectors can be opened. */
  int64_t rows;
  int64_t width;
} percepta_index_info;

/** `log` may be NULL, and is otherwise called for as long as the index lives. */
PERCEPTA_API percepta_status percepta_index_open(const char* path, percepta_log log, void* user,
                                                 percepta_index** index);
/** NULL is ignored. */
PERCEPTA_API void percepta_index_close(percepta_index* index);
PERCEPTA_API const percepta_index_info* percepta_index_describe(const percepta_index* index);
/** Sets `has_changed` to nonzero if a run has changed the files since the index was opened. */
PERCEPTA_API percepta_status percepta_index_has_changed(const percepta_index* index,
                                                        int32_t* has_changed);
/** Fails unless the encoder's model made the vectors. A search checks that too. */
PERCEPTA_API percepta_status percepta_index_check(const percepta_index* index,
                                                  const percepta_encoder* encoder);

/** A vector to be near to, or to stay away from. */
typedef struct percepta_term {
  const float* vector; /**< A pooled vector of `width` floats, or NULL for the index's own `row`. */
  size_t width;
  int64_t row;
  int32_t is_unwanted;
} percepta_term;

typedef struct percepta_query {
  size_t struct_size;
  const percepta_term* terms; /**< At least one must be wanted. */
  size_t term_count;
  size_t count; /**< The most files to find. By default 10. */
  /* Each of these narrows the search, unless it is NULL or "". */
  const char* under; /**< A folder's path, or else the last names of one. */
  const char* kind;  /**< As in percepta_source. */
  const char* since; /**< A year, a month or a day, as "2019-06", which is itself included. */
  const char* until;
} percepta_query;

/** Finds the files that match best, best first. `encoder` is the one that made the terms. Each
 * file is a group, which has its best moments or pages, again best first. Files of equal content
 * are found once, and so are the two of a Live Photo. */
PERCEPTA_API percepta_status percepta_index_search(const percepta_index* index,
                                                   const percepta_encoder* encoder,
                                                   const percepta_query* query,
                                                   const percepta_found** found);

/** Finds groups of equal and near-equal files, and checks them against the files themselves. With
 * `similar` above 0, files whose vectors have at least that cosine are grouped too. A group's
 * largest file comes first. Of the hooks, which may be NULL, only the progress counts. */
PERCEPTA_API percepta_status percepta_index_duplicates(const percepta_index* index, float similar,
                                                       const percepta_hooks* hooks,
                                                       const percepta_found** found);

/** Gives a source for each input, with all its rows. */
PERCEPTA_API percepta_status percepta_index_inputs(const percepta_index* index,
                                                   const percepta_found** found);
/** Gives the source of one row. */
PERCEPTA_API percepta_status percepta_index_source(const percepta_index* index, int64_t row,
                                                   const percepta_found** found);

/** Calls `take` with a JPEG of a row's image, frame or page, with no side over `side` pixels. */
PERCEPTA_API percepta_status
percepta_index_preview(const percepta_index* index, int64_t row, int32_t side,
                       void (*take)(const void* bytes, size_t size, void* user), void* user);
/** Makes a preview that the hooks can cancel, as they do in percepta_plan_file_with_hooks(). */
PERCEPTA_API percepta_status percepta_index_preview_with_hooks(
    const percepta_index* index, int64_t row, int32_t side, const percepta_hooks* hooks,
    void (*take)(const void* bytes, size_t size, void* user), void* user);
/** Writes a PNG with the previews of `count` rows, which are numbered from 1. */
PERCEPTA_API percepta_status percepta_index_draw(const percepta_index* index, const int64_t* rows,
                                                 size_t count, const char* path);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*,readability-identifier-naming) */

#endif

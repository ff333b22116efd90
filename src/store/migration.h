// All that knows format 1, which releases 0.1 and 0.2 wrote. Its files are read as if they were of
// format 2, which only adds fields. A run then rewrites manifest.jsonl, and job.json last, each
// whole or not at all. A kill between the two leaves a job of format 1 with richer lines.
#pragma once

#include "store/manifest.h"
#include "store/settings.h"

namespace percepta::store {

/// Gives job.json's options the form that they have in format 2.
void upgrade_options(Json& options);
/// Lets a job take the run's choices where format 1 had none. Errata then find the rows that
/// differ.
void adopt_new_options(Json& stored, const Json& current);
/// Infers the rules and the kind of input of a line that does not state them.
void upgrade_line(const Json& fields, StoredRows& rows);
/// The version of the rules behind a line of an array's list that does not state it.
inline constexpr int kRulesOfFormat1Arrays = 2;

/// Whether the model has this fingerprint, and the checksums in `towers`, as format 1 summed them.
bool has_format_1_fingerprint(const Model& model, const std::string& fingerprint,
                              const Json& towers);

/// Whether rows that have no checksum show the zeros or the garbage of a damaged file.
bool looks_damaged(std::span<const float> values, bool is_pooled);

/// The kind of input of a line from the first release, which did not store it.
Kind infer_kind(const Entry& entry, const Model* model);

}  // namespace percepta::store

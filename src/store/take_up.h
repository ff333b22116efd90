// An array holds a second copy of its job's rows, and so can restore what the job has lost.
#pragma once

#include "base/log.h"
#include "store/array.h"

namespace percepta::store {

/// Fails unless the array was made by this model with these `options`.
void require_same_origin(const ArrayFiles& files, const ArrayReader& array, const Model& model,
                         const Json& options);

/// Copies the array's rows into the job for each input whose rows there are damaged and, with
/// `adds_inputs`, for each that the job does not know. Returns how many inputs that was.
/// `is_in_step` says that the array was written after the manifest's last change.
int64_t take_up(const ArrayReader& array, Manifest& manifest, RowFiles& files, bool adds_inputs,
                bool is_in_step);

}  // namespace percepta::store

// Foreign layouts of a model come in by translation, so that no family needs to know them.
#pragma once

#include "formats/model.h"

namespace percepta::families {

/// The model in a layout that the families read: its translation, or else the model itself.
formats::Model import_model(const formats::Model& model);

}  // namespace percepta::families

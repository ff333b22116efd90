// OpenCLIP's models as Immich runs them, so that their vectors fit those that Immich has stored.
#pragma once

#include "families/importers/immich_models.h"
#include "formats/model.h"

namespace percepta::families {

/// `files` are those of the model's repository. Fails unless it has all that both towers need.
formats::Model open_immich_model(const std::string& name, const ImmichModel& model,
                                 const formats::FileSource& files, formats::MetadataLimit limit);

}  // namespace percepta::families

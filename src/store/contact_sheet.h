#pragma once

#include "base/log.h"
#include "media/image.h"
#include "store/source.h"

namespace percepta::store {

/// Draws the moments in a grid, each above its number and its time or page. One whose file cannot
/// be shown stays grey, with a warning.
media::Image draw_contact_sheet(std::span<const Source> moments, const Log& log);

}  // namespace percepta::store

#pragma once

#include <functional>

#include "media/prepared.h"

namespace percepta::media {

/// Gives the pieces of `count` pages in turn. It calls `prepare` on another thread, one page ahead.
std::shared_ptr<PieceStream> stream_pages(int count, std::function<Prepared(int page)> prepare);

}  // namespace percepta::media

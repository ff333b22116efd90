#pragma once

#include <functional>

#include "base/cancellation.h"
#include "media/prepared.h"

namespace percepta::media {

/// The flag is set when the stream is destroyed, which waits for the page in progress.
using PreparePage = std::function<Prepared(int page, const CancelFlag& is_cancelled)>;

/// Gives the pieces of `count` pages in turn. It calls `prepare` on another thread, one page ahead.
std::shared_ptr<PieceStream> stream_pages(int count, PreparePage prepare);

}  // namespace percepta::media

#pragma once

#include "server/message.h"

namespace percepta::server {

/// The search page at "/", or its script or its style sheet. All three are compiled in.
Reply page_at(std::string_view path);

}  // namespace percepta::server

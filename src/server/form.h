#pragma once

#include "server/message.h"

struct MHD_Connection;

namespace percepta::server {

/// Returns the fields of a form that came on this connection, in either of HTML's encodings.
Fields parse_form(MHD_Connection* connection, std::string_view body);

}  // namespace percepta::server

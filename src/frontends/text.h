#pragma once

#include "frontends/front_end.h"

namespace percepta::frontends {

std::unique_ptr<Input> plan_text(const Request& request, std::string_view text);

}  // namespace percepta::frontends

#pragma once

#include "frontends/front_end.h"

namespace percepta::frontends {

std::unique_ptr<Input> plan_text(const PlanContext& context, std::string_view text);

}  // namespace percepta::frontends

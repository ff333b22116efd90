// Planning and submitting for the library's own use, with exceptions in place of statuses.
#pragma once

#include "api/handles.h"

namespace percepta::api {

std::unique_ptr<percepta_plan> plan_content(const std::shared_ptr<const View>& view,
                                            const std::string& name, Content content);

/// The plan and the rows must outlive the ticket.
runtime::Ticket submit_for_job(const percepta_plan& plan, std::span<float> rows);

}  // namespace percepta::api

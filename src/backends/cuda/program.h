#pragma once

#include "backends/backend.h"
#include "backends/cuda/shared.h"

namespace percepta::backends::cuda {

std::unique_ptr<Program> make_program(graph::Nodes nodes, Shared& shared);

}  // namespace percepta::backends::cuda

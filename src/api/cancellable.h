// Lets a caller's hooks, or a limit on time, stop the reading of a file.
#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string>

#include "base/cancellation.h"
#include "percepta/percepta.h"

namespace percepta::api {

/// Hooks are called this often, on their caller's thread, so that a slow one holds up no other
/// caller and waking for them takes no time from the team.
inline constexpr std::chrono::milliseconds kBetweenHooks(100);

/// Runs `read` on a thread of its own if there is a hook or a limit, and watches those meanwhile.
/// A `read` that ends well succeeds, even if it was told to stop. `name` is that of its file.
void run_cancellable(const std::string& name, const percepta_hooks& hooks,
                     std::optional<double> max_seconds,
                     const std::function<void(const CancelFlag&)>& read);

}  // namespace percepta::api

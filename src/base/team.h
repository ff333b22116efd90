#pragma once

#include <functional>

namespace percepta {

/// Calls `work(0)`, and lets up to `threads` − 1 others join with their own numbers until that
/// returns, if the work `is_worth_threads`. So `work` must share itself out, and must not throw.
/// The ggml device defines this function anew, on its host's threads.
void run_on_team(int threads, bool is_worth_threads, const std::function<void(int)>& work);

}  // namespace percepta

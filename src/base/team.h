#pragma once

#include <functional>

namespace percepta {

/// Has up to `threads` threads call `work`, each with its number, or only the calling thread unless
/// the work `is_worth_threads`. The library's threads are OpenMP's, and the ggml device defines
/// this function anew, on its host's.
void run_on_team(int threads, bool is_worth_threads, const std::function<void(int)>& work);

}  // namespace percepta

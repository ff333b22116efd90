// quantize and convert.
#include <fmt/format.h>

#include <csignal>

#include "cli/console.h"

namespace percepta::cli {
namespace {

volatile std::sig_atomic_t interrupted = 0;

/// So that the unfinished file is removed. A second signal ends the process as usual.
void stop_gently(int signal) {
  interrupted = 1;
  std::signal(signal, SIG_DFL);
}

}  // namespace

int convert(const Arguments& arguments) {
  const Hooks hooks{.progress = [](double done) {
    if (done == 0) {
      for (const int signal : {SIGINT, SIGTERM}) std::signal(signal, stop_gently);
    }
    show_progress("writing", done);
    return interrupted == 0;
  }};
  const percepta_written written = write_gguf(arguments.model, arguments.output, arguments.type,
                                              with_console(arguments.options), hooks);
  clear_progress();
  if (arguments.json) {
    print_json({{"output", arguments.output},
                {"type", arguments.type},
                {"bytes_before", written.bytes_before},
                {"bytes", written.bytes},
                {"tensors", written.tensors},
                {"narrowed", written.narrowed},
                {"kept_wider", written.kept_wider},
                {"error", written.error},
                {"worst_error", written.worst_error}});
    return 0;
  }
  fmt::print("wrote {}: {:.1f} MB, from {:.1f} MB\n", printable(arguments.output),
             static_cast<double>(written.bytes) / 1e6,
             static_cast<double>(written.bytes_before) / 1e6);
  fmt::print("  {} tensors: {} matrices in {}, and {} kept wider\n", written.tensors,
             written.narrowed, arguments.type, written.kept_wider);
  fmt::print("  relative error added to the weights: {:.2g}, and at most {:.2g} in one tensor\n",
             written.error, written.worst_error);
  return 0;
}

}  // namespace percepta::cli

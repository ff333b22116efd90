// `percepta with`, which runs a program of llama.cpp with Percepta as its encoder.
#include <fmt/format.h>

#include "cli/console.h"

namespace percepta::cli {

int with(const Arguments& arguments) {
  const launcher::Request& request = arguments.launch;
  if (arguments.prints_variables == !request.words.empty()) {
    throw Error(
        PERCEPTA_ERROR_ARGUMENT,
        "give either a program, as in `percepta with llama-server -m model.gguf`, or --env");
  }
  if (arguments.prints_variables) {
    for (const auto& [name, value] : launcher::variables_of_device())
      fmt::print("{}={}\n", name, value.value_or(""));
    return 0;
  }
  const launcher::Launch launch = launcher::plan_launch(request);
  fmt::print(stderr, "percepta: {}in use: {}\n", launch.is_in_use ? "" : "NOT ",
             printable(launch.explanation));
  if (!launch.is_in_use && !request.only.empty()) return 1;
  launcher::become(launch.command);
}

}  // namespace percepta::cli

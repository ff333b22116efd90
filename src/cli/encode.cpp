#include <fmt/format.h>

#include <chrono>
#include <filesystem>
#include <set>
#include <span>

#include "cli/describe.h"

namespace percepta::cli {
namespace {

namespace fs = std::filesystem;

struct Task {
  std::string input;
  std::string output;
};

/// In a folder, photo.jpg gives photo.jpg.npy, and a second of that name photo.jpg.2.npy.
std::vector<Task> tasks_of(const Arguments& arguments) {
  const std::string& output = arguments.output;
  const bool to_folder = !output.empty() && (arguments.inputs.size() > 1 || output.ends_with('/') ||
                                             fs::is_directory(output));
  if (to_folder && output.ends_with(".npy")) {
    throw Error(PERCEPTA_ERROR_ARGUMENT,
                "several inputs cannot go into one .npy file; give -o a folder");
  }
  std::vector<Task> tasks;
  std::set<std::string> taken;
  for (const std::string& input : arguments.inputs) {
    const std::string base = fs::path(input).filename();
    std::string name = base + ".npy";
    for (int copy = 2; !taken.insert(name).second; ++copy)
      name = fmt::format("{}.{}.npy", base, copy);
    tasks.push_back({input, to_folder ? (fs::path(output) / name).string() : output});
  }
  if (to_folder) fs::create_directories(output);
  return tasks;
}

class Encoding {
 public:
  explicit Encoding(const Arguments& arguments)
      : arguments_(arguments), encoder_(open_encoder(arguments)) {}

  /// A bad input is reported, and does not keep the others from being encoded.
  bool run(std::span<const Task> tasks) const {
    try {
      encode_together(tasks);
      return true;
    } catch (const BadInput& error) {
      if (tasks.size() == 1) {
        print_error(error.what());
        return false;
      }
    }
    bool all_good = true;
    for (const Task& task : tasks) all_good &= run({&task, 1});
    return all_good;
  }

 private:
  struct BadInput : std::runtime_error {
    using std::runtime_error::runtime_error;
  };

  void encode_together(std::span<const Task> tasks) const {
    const auto began = std::chrono::steady_clock::now();
    std::vector<Plan> plans;
    std::vector<Rows> results;
    try {
      for (const Task& task : tasks) plans.push_back(plan_input(encoder_, task.input));
      results = Plan::encode_batch(
          plans, {.progress = [](double done) { return show_progress("encoding", done), true; }});
    } catch (const Error& error) {
      if (error.status() != PERCEPTA_ERROR_INPUT && error.status() != PERCEPTA_ERROR_FILE) throw;
      throw BadInput(error.what());
    }
    clear_progress();
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - began;
    for (size_t i = 0; i < tasks.size(); ++i)
      deliver(tasks[i], plans[i], results[i], elapsed.count() / static_cast<double>(tasks.size()));
  }

  void deliver(const Task& task, const Plan& plan, const Rows& rows, double seconds) const {
    if (!task.output.empty()) rows.save(task.output);
    if (!arguments_.picture.empty()) plan.draw(rows, arguments_.picture);
    if (arguments_.json) {
      Json json{{"input", task.input},
                {"output", task.output.empty() ? Json() : Json(task.output)}};
      json.update(plan_json(plan));
      json.update(engine_json(encoder_));
      return print_json(json);
    }
    if (task.output == "/dev/stdout") return;
    fmt::print("{}: {} -> {} rows of {} ({}, {:.2f} s)\n", printable(task.input), input_text(plan),
               rows.count, rows.width, plan.info().tower->family, seconds);
    if (task.output.empty()) {
      fmt::print("  first row: {:.4f} ...\n  use -o rows.npy to keep them\n",
                 fmt::join(rows[0], rows[0] + std::min<int64_t>(6, rows.width), " "));
    }
    for (const std::string& path : {task.output, arguments_.picture}) {
      if (!path.empty()) fmt::print("  wrote {}\n", printable(path));
    }
  }

  const Arguments& arguments_;
  Encoder encoder_;
};

}  // namespace

void protect_sources(const Arguments& arguments) {
  std::vector<std::string> sources = arguments.inputs;
  sources.push_back(arguments.model);
  std::error_code ignored;
  for (const std::string& output : {arguments.output, arguments.picture}) {
    for (const std::string& source : sources) {
      if (fs::is_regular_file(output, ignored) && fs::equivalent(output, source, ignored)) {
        throw Error(
            PERCEPTA_ERROR_ARGUMENT,
            fmt::format("{}: writing there would destroy an input; choose another name", output));
      }
    }
  }
  if (!arguments.picture.empty() && arguments.picture == arguments.output) {
    throw Error(PERCEPTA_ERROR_ARGUMENT, "the rows and the picture need different names");
  }
}

int encode(const Arguments& arguments) {
  constexpr size_t kBatch = 8;
  if (!arguments.picture.empty() && arguments.inputs.size() > 1)
    throw Error(PERCEPTA_ERROR_ARGUMENT, "--picture draws one input, but several were given");
  protect_sources(arguments);
  const Encoding encoding(arguments);
  const std::vector<Task> tasks = tasks_of(arguments);
  bool all_good = true;
  for (size_t first = 0; first < tasks.size(); first += kBatch) {
    all_good &=
        encoding.run(std::span(tasks).subspan(first, std::min(kBatch, tasks.size() - first)));
  }
  return all_good ? 0 : 1;
}

}  // namespace percepta::cli

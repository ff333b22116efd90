// Parses the command line, and runs the subcommand that it names.
#include <fmt/ranges.h>

#include <CLI/CLI.hpp>
#include <csignal>
#include <cstdio>

#include "cli/console.h"
#include "cli/examples.h"
#include "cli/options.h"

namespace percepta::cli {
namespace {

constexpr int kBadUsage = 2;

/// Puts examples first, and shows each option's type without CLI11's rules for it.
class HelpFormatter : public CLI::Formatter {
 public:
  std::string make_help(const CLI::App* command, std::string name,
                        CLI::AppFormatMode mode) const override {
    std::string options(trimmed(Formatter::make_help(command, std::move(name), mode)));
    // CLI11 doubles the blank line between some groups.
    for (size_t at = 0; (at = options.find("\n\n\n", at)) != std::string::npos;)
      options.erase(at, 1);
    return fmt::format("{}\n\nExamples:\n{}\n{}\n", command->get_description(),
                       examples_of(command->get_name()), options);
  }

  std::string make_description(const CLI::App* /*command*/) const override { return ""; }

  std::string make_option_opts(const CLI::Option* option) const override {
    if (option->get_expected_min() == 0 || option->get_positional()) return "";
    const std::string type = option->get_type_name();
    return fmt::format(" {}{}", type.substr(0, type.find(':')),
                       option->get_required() ? " (required)" : "");
  }
};

/// The number of words that are Percepta's own. In `percepta with`, the rest are a program's.
int own_word_count(const CLI::App& with, int count, char** words) {
  if (count < 2 || words[1] != with.get_name()) return count;
  int index = 2;
  while (index < count && words[index][0] == '-') {
    if (words[index] == std::string("--")) return index + 1;
    const CLI::Option* const option = with.get_option_no_throw(words[index]);
    index += option != nullptr && option->get_expected_min() > 0 ? 2 : 1;
  }
  return std::min(index, count);
}

/// `given` is null if there was no word at all.
std::string no_such_command(const CLI::App& app, const char* given) {
  std::vector<std::string> names;
  for (const CLI::App* command : app.get_subcommands({})) names.push_back(command->get_name());
  return fmt::format("{}; choose one of {}, or see --help",
                     given == nullptr ? "no command" : fmt::format("'{}' is not a command", given),
                     fmt::join(names, ", "));
}

int run(int count, char** words) {
  CLI::App app(
      "Percepta turns images, audio and video into embeddings, for language models and for search.",
      "percepta");
  app.set_version_flag("--version", std::string("percepta ") + percepta_version());
  app.formatter(std::make_shared<HelpFormatter>());
  app.require_subcommand(1);
  Arguments arguments;
  int (*chosen)(const Arguments&) = nullptr;
  const auto add_command = [&](const char* name, int (*function)(const Arguments&),
                               const char* help) -> CLI::App& {
    return *app.add_subcommand(name, help)->callback([&chosen, function] { chosen = function; });
  };

  add_encode_options(
      add_command("encode", encode,
                  "Compute the embeddings of images, documents, audio, video or text"),
      arguments);
  add_search_options(add_command("search", search, "Search an index by words or by an image"),
                     arguments);
  add_duplicates_options(
      add_command("duplicates", duplicates, "List the equal and near-equal files of an index"),
      arguments);
  add_serve_options(
      add_command("serve", serve, "Serve embeddings, a search page or Immich over HTTP"),
      arguments);
  CLI::App& launching = add_command(
      "with", with,
      "Run llama-server, llama-mtmd-cli, Python or Ollama with Percepta as the encoder");
  add_with_options(launching, arguments);
  add_inspect_options(
      add_command("inspect", inspect, "Describe a model, and what it would make of an input"),
      arguments);
  add_bench_options(add_command("bench", bench, "Time the encoding of one input"), arguments);
  add_check_options(
      add_command("check", check_rows, "Compare a device or a precision with the CPU in f32"),
      arguments);
  add_convert_options(add_command("quantize", convert, "Write a model in a smaller number type"),
                      arguments, true);
  add_convert_options(
      add_command("convert", convert,
                  "Write a checkpoint's encoder as an mmproj file, by default in f16"),
      arguments, false);
  add_json_option(add_command("devices", list_devices, "List the devices that can be used here"),
                  arguments, "Print the list as JSON");
  add_json_option(add_command("families", list_families, "List the supported model families"),
                  arguments, "Print the list as JSON");

  const int own_words = own_word_count(launching, count, words);
  arguments.launch.words.assign(words + own_words, words + count);
  try {
    app.parse(own_words, words);
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() != 0 && app.get_subcommands().empty()) {
      print_error(no_such_command(app, count > 1 ? words[1] : nullptr));
      return kBadUsage;
    }
    return app.exit(error) == 0 ? 0 : kBadUsage;
  }
  const int status = chosen(arguments);
  if (std::fflush(stdout) != 0)
    throw std::system_error(errno, std::generic_category(), "standard output");
  return status;
}

}  // namespace
}  // namespace percepta::cli

int main(int count, char** words) {
  using percepta::cli::print_error;
  if (count == 2 && std::string_view(words[1]) == PERCEPTA_CHILD_ARGUMENT)
    std::_Exit(percepta_run_child());
  std::signal(SIGXFSZ, SIG_IGN);  // So that a file over the limit is cleaned up and reported.
  try {
    return percepta::cli::run(count, words);
  } catch (const percepta::Error& error) {
    print_error(error.what());
    return error.status() == PERCEPTA_ERROR_ARGUMENT ? percepta::cli::kBadUsage : 1;
  } catch (const std::bad_alloc&) {
    print_error("there is not enough memory; free some, or give a smaller input");
  } catch (const std::exception& error) {
    print_error(error.what());
  }
  return 1;
}

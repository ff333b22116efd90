// Reads the command line.
#include <fmt/ranges.h>

#include <CLI/CLI.hpp>
#include <csignal>
#include <cstdio>

#include "cli/console.h"

namespace percepta::cli {
namespace {

constexpr int kBadUsage = 2;
constexpr const char* kModelHelp =
    "A GGUF file, a checkpoint's folder, or owner/name[@revision][:file.gguf]";
constexpr const char* kInputHelp =
    "A picture, a document, a recording or a clip; - for standard input";

/// Each of the library's options of an input becomes a flag. The library checks their values.
void add_input_options(CLI::App& command, NamedOptions& named) {
  for (const auto& [name, type, help, choices] : input_options()) {
    std::string flag = std::string("--") + name;
    std::ranges::replace(flag, '_', '-');
    if (type == PERCEPTA_OPTION_FLAG) {
      command.add_flag_callback(flag, [&named, key = name] { named[key] = "true"; }, help);
      continue;
    }
    const bool is_number = type == PERCEPTA_OPTION_INTEGER || type == PERCEPTA_OPTION_NUMBER;
    const auto read = [&named, key = name, flag, is_number](const std::string& text) {
      // The library takes zero for the default, which nobody who types it means.
      char* end = nullptr;
      const double number = std::strtod(text.c_str(), &end);
      if (is_number && (number <= 0 || *end != '\0'))
        throw CLI::ValidationError(flag, "give a number above 0");
      named[key] = is_number ? fmt::format("{}", number) : text;
    };
    command.add_option_function<std::string>(flag, read, help)
        ->type_name(std::array{"", "N", "NUMBER", choices, "COLOUR", "TEXT"}.at(type));
  }
}

void add_common_options(CLI::App& command, Arguments& arguments) {
  command
      .add_option("-t,--threads", arguments.options.threads, "By default one for each usable core")
      ->check(CLI::Range(1, 1024));
  command
      .add_option("--max-metadata-bytes", arguments.options.max_metadata_bytes,
                  "Refuse a model with a larger header or JSON file")
      ->check(CLI::Range(1.0, 1e12).description(""));
  command.add_flag("--allow-unused", arguments.options.allow_unused,
                   "Open a model with tensors or settings that Percepta does not read");
  command.add_flag("--json", arguments.json, "Print JSON, one line a result");
}

void add_convert_options(CLI::App& command, Arguments& arguments, bool needs_type) {
  command.add_option("model", arguments.model, kModelHelp)->required();
  command.add_option("output", arguments.output, "The GGUF to write")->required();
  command
      .add_option("type", arguments.type,
                  "Of the matrices: q8_0, q4_0, q4_1, q5_0, q5_1, q2_k to q6_k, f16, bf16 or f32")
      ->required(needs_type);
  add_common_options(command, arguments);
}

void add_model_options(CLI::App& command, Arguments& arguments) {
  Options& options = arguments.options;
  const CLI::Validator positive = CLI::Range(1.0, 1e15).description("");
  std::vector<std::string> precision_names;
  for (const auto& [name, precision] : precisions()) precision_names.push_back(name);
  const auto read_precision = [&options](const std::string& wanted) {
    for (const auto& [name, precision] : precisions()) {
      if (name == wanted) options.precision = precision;
    }
  };
  command
      .add_option_function<std::string>(
          "--precision", read_precision,
          "auto is bf16 where the device has it, else the faster of int16 and f32")
      ->check(CLI::IsMember(precision_names));
  command.add_option("--device", options.device, "auto, or one that `percepta devices` lists");
  add_input_options(command, options.named);
  command.add_option("--max-pixels", options.max_pixels, "Refuse larger pictures")->check(positive);
  command.add_option("--max-seconds", options.max_seconds, "Refuse longer recordings and clips")
      ->check(positive);
  command.add_option("--max-rows", options.max_rows, "Refuse inputs that would give more rows")
      ->check(positive);
  add_common_options(command, arguments);
}

/// Each is taken as it is, where CLI11's own conversion would read "[a,b]" as a list.
CLI::Option* add_text_option(CLI::App& command, Arguments& arguments, const std::string& help) {
  const CLI::callback_t read = [&arguments](const CLI::results_t& texts) {
    arguments.texts = texts;
    return true;
  };
  return command.add_option("--text", read, help)->type_name("TEXT");
}

void add_encode_options(CLI::App& command, Arguments& arguments) {
  command.add_option("-m,--model", arguments.model, kModelHelp)->required();
  command.add_option(
      "-o,--output", arguments.output,
      "A file, or - for standard output; for many inputs, a folder or one .npy file");
  command.add_option("--picture", arguments.picture, "Draw what the model saw into this PNG");
  add_model_options(command, arguments);
}

void add_bench_options(CLI::App& command, Arguments& arguments) {
  command.add_option("input", arguments.inputs, kInputHelp)
      ->required()
      ->expected(1)
      ->allow_extra_args(false);
  command.add_option("-n,--runs", arguments.runs, "Timed runs; 5 by default")
      ->check(CLI::Range(1, 100000));
  command.add_option("--batch", arguments.batch, "Copies of the input in each run; 1 by default")
      ->check(CLI::Range(1, 4096));
  command.add_option("--warm-ups", arguments.warm_ups, "Untimed runs before them; 1 by default")
      ->check(CLI::Range(0, 100000));
  command.add_flag("--profile", arguments.profile,
                   "Show each step's time and rate beside the measured peak");
  command.add_flag("--on-device", arguments.on_device, "Leave the timed runs' rows on the GPU");
  add_encode_options(command, arguments);
}

void add_job_options(CLI::App& command, Arguments& arguments) {
  CLI::Option* const inputs =
      command.add_option("input", arguments.inputs,
                         "Pictures, documents, recordings, clips or folders; - for standard input");
  CLI::Option* const list = command.add_option(
      "--list", arguments.list, "A file of inputs, one on each line; - for standard input");
  add_text_option(command, arguments, "A text, in place of files; it may be repeated")
      ->take_all()
      ->excludes(inputs, list);
  command.add_option("--format", arguments.format, "Of the rows; by default as -o ends, else npy")
      ->check(CLI::IsMember({"npy", "safetensors"}));
  command.add_flag("--prune", arguments.prune,
                   "In a job, delete the rows of inputs that were deleted, changed or excluded");
  const CLI::callback_t read_patterns = [&arguments](const CLI::results_t& patterns) {
    arguments.exclude = patterns;
    return true;
  };
  command
      .add_option("--exclude", read_patterns,
                  "Leave out a name or a relative path, with wildcards; the job remembers it")
      ->type_name("GLOB")
      ->take_all();
  command.add_flag("--reset-exclude", arguments.reset_exclude,
                   "Forget the patterns that earlier runs excluded");
  add_encode_options(command, arguments);
  command.add_flag("--values", arguments.values, "With --json, print the rows' numbers too")
      ->needs("--json");
}

void add_index_option(CLI::App& command, Arguments& arguments) {
  command
      .add_option("index", arguments.index, "What `encode --pool` wrote: a .npy file or a folder")
      ->required();
}

void add_search_options(CLI::App& command, Arguments& arguments) {
  Query& query = arguments.query;
  add_index_option(command, arguments);
  const CLI::callback_t read_words = [&arguments](const CLI::results_t& words) {
    arguments.words = words.front();
    return true;
  };
  CLI::Option* const words =
      command.add_option("words", read_words, "What to look for")->type_name("TEXT");
  add_text_option(command, arguments, "The same as giving words")->excludes(words);
  command
      .add_option("--like", arguments.inputs,
                  "Rank by a picture, with or without words; - for standard input")
      ->expected(1)
      ->allow_extra_args(false);
  const CLI::callback_t read_unwanted = [&arguments](const CLI::results_t& texts) {
    arguments.unwanted = texts;
    return true;
  };
  command
      .add_option("--not", read_unwanted, "Rank what fits these words lower; it may be repeated")
      ->type_name("TEXT")
      ->take_all();
  command.add_option("--under", query.under, "Only files in this folder")->type_name("FOLDER");
  command.add_option("--kind", query.kind, "Only files of this kind")
      ->type_name("picture|video|sound|document");
  command
      .add_option("--since", query.since,
                  "Only files of this year, month or day, or later: 2019-06")
      ->type_name("DATE");
  command.add_option("--until", query.until, "Only files of this year, month or day, or earlier")
      ->type_name("DATE");
  command.add_option("-k", query.count, "The number of results; 10 by default")
      ->check(CLI::Range(1, 1 << 30).description(""));
  command.add_option("--picture", arguments.picture, "Draw the results into this PNG");
  command.add_option("-m,--model", arguments.model, "By default the one that made the index");
  add_model_options(command, arguments);
  command.add_flag("--paths", arguments.prints_paths, "Print only the paths, one on each line")
      ->excludes("--json");
  command
      .add_flag("-0,--null", arguments.ends_with_nulls,
                "The same with null characters, for xargs -0")
      ->excludes("--json");
}

void add_duplicates_options(CLI::App& command, Arguments& arguments) {
  add_index_option(command, arguments);
  command
      .add_option("--similar", arguments.similar,
                  "Also group files whose vectors have this cosine, such as 0.95: bursts and edits")
      ->type_name("COSINE");
  command.add_flag("--json", arguments.json, "Print JSON, one line a group");
}

void add_serve_options(CLI::App& command, Arguments& arguments) {
  server::Settings& server = arguments.server;
  const auto add_limit = [&](const char* name, auto& limit, double lowest, const char* help) {
    return command.add_option(name, limit, help)
        ->check(CLI::Range(lowest, 1e18).description(""))
        ->capture_default_str();
  };
  command.add_option("-m,--model", arguments.model, kModelHelp);
  command.add_option("--index", arguments.index,
                     "Serve a search page for this array or job; it names its model");
  command
      .add_flag("--immich", server.is_for_immich,
                "Serve Immich's smart search, with the model that Immich names")
      ->excludes("--model", "--index");
  command
      .add_option("--forward", server.forward_url,
                  "The URL of Immich's own service, for faces, OCR and other models")
      ->needs("--immich");
  add_limit("--idle-timeout", server.idle_timeout, 0.1, "Seconds until an unused model is freed")
      ->needs("--immich");
  command.add_option("--host", server.host, "The address to listen on")->capture_default_str();
  command.add_option("--port", server.port, "8080, or 3003 for Immich; 0 for any that is free")
      ->check(CLI::Range(0, 65535).description(""));
  // Newer releases of CLI11 would leave an optional unset for an empty key.
  command.add_option_function<std::string>(
      "--api-key", [&server](const std::string& key) { server.api_key = key; },
      "Demand it as a bearer token; by default PERCEPTA_API_KEY");
  command.add_flag("--no-api-key", server.needs_no_key, "Listen beyond loopback without a key");
  command
      .add_option("--allow-origin", server.allowed_origins,
                  "Answer the web pages of this origin, such as https://example.org")
      ->allow_extra_args(false);
  command
      .add_option("--allow-host", server.allowed_hosts,
                  "Without a key, also answer under this name of the server")
      ->allow_extra_args(false);
  add_limit("--max-body-bytes", server.max_body_bytes, 1, "Of a request");
  add_limit("--max-queue", server.max_queue, 1, "Requests in hand at once");
  add_limit("--max-flops", server.max_flops, 1, "Their planned operations, together");
  add_limit("--max-memory-bytes", server.max_memory_bytes, 1, "Their inputs and rows, together");
  add_limit("--timeout", server.timeout, 0.1, "Seconds that a client may keep the server waiting");
  command.add_option("--max-read-seconds", arguments.options.max_read_seconds,
                     "To open one file, or to draw one page of a PDF; by default 30");
  add_limit("--shutdown-timeout", server.shutdown_timeout, 0,
            "Seconds that requests have to finish after SIGTERM");
  add_limit("--cache-bytes", server.cache_bytes, 0,
            "For the latest inputs' rows: 256 MiB, or none for Immich");
  add_model_options(command, arguments);
}

void add_with_options(CLI::App& command, Arguments& arguments) {
  command
      .add_option("--only", arguments.launch.only,
                  "Insist on one way in, and do not run the program without it")
      ->check(CLI::IsMember({"device", "libmtmd"}));
  command.add_option("--libmtmd", arguments.launch.libmtmd_folder, "Take Percepta's from there")
      ->type_name("FOLDER");
  command.add_flag("--env", arguments.prints_variables,
                   "Print the device's variables, for a service or a container");
  command.footer(
      "After the options come the program and its arguments:\n"
      "  percepta with llama-server -m model.gguf --mmproj mmproj.gguf");
}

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
  return fmt::format("{}; give one of {}, or --help",
                     given == nullptr ? "no command" : fmt::format("'{}' is no command", given),
                     fmt::join(names, ", "));
}

int run(int count, char** words) {
  CLI::App app("Turns pictures, sound and video into the embedding rows of a language model.",
               "percepta");
  app.set_version_flag("--version", std::string("percepta ") + percepta_version());
  app.require_subcommand(1);
  Arguments arguments;
  int (*chosen)(const Arguments&) = nullptr;
  const auto add_command = [&](const char* name, int (*function)(const Arguments&),
                               const char* help) -> CLI::App& {
    return *app.add_subcommand(name, help)->callback([&chosen, function] { chosen = function; });
  };

  add_job_options(
      add_command("encode", encode, "Compute the rows of pictures, recordings, clips or texts"),
      arguments);
  add_search_options(add_command("search", search, "Find encoded files by words or by a picture"),
                     arguments);
  add_duplicates_options(
      add_command("duplicates", duplicates, "List the equal and near-equal files of an index"),
      arguments);
  add_serve_options(add_command("serve", serve, "Serve embeddings and rows over HTTP"), arguments);
  CLI::App& launching = add_command(
      "with", with, "Run llama-server, llama-mtmd-cli, Python or Ollama with Percepta's speed");
  add_with_options(launching, arguments);

  CLI::App& inspecting =
      add_command("inspect", inspect, "Describe a model, and what it would make of an input");
  inspecting.add_option("model", arguments.model, kModelHelp)->required();
  inspecting.add_option("input", arguments.inputs, kInputHelp)
      ->expected(1)
      ->allow_extra_args(false);
  add_text_option(inspecting, arguments, "A text, in place of a file")->excludes("input");
  add_model_options(inspecting, arguments);

  add_bench_options(add_command("bench", bench, "Time the encoding of one input"), arguments);

  CLI::App& checking = add_command(
      "check", check_rows, "Compare a device's or a precision's rows with the CPU's in f32");
  checking.add_option("-m,--model", arguments.model, kModelHelp)->required();
  checking.add_option("input", arguments.inputs, "By default a made-up one for each tower")
      ->expected(1)
      ->allow_extra_args(false);
  add_model_options(checking, arguments);

  add_convert_options(add_command("quantize", convert, "Write a model in a smaller number type"),
                      arguments, true);
  add_convert_options(add_command("convert", convert,
                                  "Write a checkpoint's encoder as an mmproj, by default in f16"),
                      arguments, false);
  add_command("devices", list_devices, "List the devices that can be used here")
      .add_flag("--json", arguments.json, "Print JSON");
  add_command("families", list_families, "List the supported model families")
      .add_flag("--json", arguments.json, "Print JSON");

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

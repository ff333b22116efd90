#include "cli/options.h"

#include <fmt/ranges.h>

namespace percepta::cli {
namespace {

constexpr const char* kModelHelp =
    "A GGUF file, a checkpoint's folder, or owner/name[@revision][:file.gguf]";
constexpr const char* kInputHelp = "An image, document, audio or video file; - for standard input";

// The headings under which `--help` lists options. It leaves out those of the unnamed group.
constexpr const char* kModelGroup = "Running the model";
constexpr const char* kInputGroup = "Preparing and encoding an input";
constexpr const char* kLimitGroup = "Limits";
constexpr const char* kUnlisted = "";

/// Each of the library's options of an input becomes a flag. The library checks their values.
void add_input_options(CLI::App& command, NamedOptions& named, const char* group) {
  for (const auto& [name, type, help, choices] : input_options()) {
    std::string flag = std::string("--") + name;
    std::ranges::replace(flag, '_', '-');
    if (type == PERCEPTA_OPTION_FLAG) {
      command.add_flag_callback(
                 flag, [&named, key = name] { named[key] = "true"; }, help)
          ->group(group);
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
        ->type_name(std::array{"", "N", "NUMBER", choices, "COLOUR", "TEXT"}.at(type))
        ->group(group);
  }
}

CLI::Option* add_model_name(CLI::App& command, Arguments& arguments, const char* name,
                            const char* help = kModelHelp) {
  return command.add_option(name, arguments.model, help)->type_name("MODEL");
}

/// Adds the options of each command that opens a model.
void add_opening_options(CLI::App& command, Options& options, const char* limit_group) {
  command
      .add_option("-t,--threads", options.threads, "The number of threads (default: one per core)")
      ->check(CLI::Range(1, 1024))
      ->type_name("N")
      ->group(kModelGroup);
  command
      .add_flag("--allow-unused", options.allow_unused,
                "Open a model with tensors or settings that Percepta does not read")
      ->group(kModelGroup);
  command
      .add_option("--max-metadata-bytes", options.max_metadata_bytes,
                  "Refuse a model with a larger header or JSON file")
      ->check(CLI::Range(1.0, 1e12))
      ->type_name("N")
      ->group(limit_group);
}

/// Every command that encodes takes the options of an input and the limits. Its help lists them
/// only where they are its business, and otherwise points to `encode`.
void add_model_options(CLI::App& command, Options& options, const char* input_group,
                       const char* limit_group) {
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
          "The number type to compute in; auto picks the fastest accurate one")
      ->check(CLI::IsMember(precision_names))
      ->type_name(fmt::format("{}", fmt::join(precision_names, "|")))
      ->group(kModelGroup);
  command
      .add_option("--device", options.device,
                  "auto (the default), or one that `percepta devices` lists")
      ->type_name("NAME")
      ->group(kModelGroup);
  add_input_options(command, options.named, input_group);
  const auto add_limit = [&](const char* name, auto& limit, const char* help) {
    command.add_option(name, limit, help)
        ->check(CLI::Range(1.0, 1e15))
        ->type_name("N")
        ->group(limit_group);
  };
  add_limit("--max-pixels", options.max_pixels, "Refuse an image with more pixels");
  add_limit("--max-seconds", options.max_seconds, "Refuse longer audio or video");
  add_limit("--max-rows", options.max_rows, "Refuse an input that would give more rows");
  add_opening_options(command, options, limit_group);
  if (std::string_view(input_group) == kUnlisted)
    command.footer(
        "`percepta encode --help` lists the options for an input, which apply here too.");
}

/// Each text is taken as it is, where CLI11's own conversion would read "[a,b]" as a list.
CLI::Option* add_texts(CLI::App& command, const char* name, std::vector<std::string>& texts,
                       const char* help) {
  const CLI::callback_t read = [&texts](const CLI::results_t& given) {
    texts = given;
    return true;
  };
  return command.add_option(name, read, help)->type_name("TEXT");
}

CLI::Option* add_one_input(CLI::App& command, Arguments& arguments, const char* name,
                           const char* help) {
  return command.add_option(name, arguments.inputs, help)
      ->expected(1)
      ->allow_extra_args(false)
      ->type_name("FILE");
}

void add_output_options(CLI::App& command, Arguments& arguments, const char* help) {
  command.add_option("-o,--output", arguments.output, help)->type_name("PATH");
  command
      .add_option("--picture", arguments.picture,
                  "Draw the input and its embeddings into this PNG file")
      ->type_name("FILE");
}

void add_index_option(CLI::App& command, Arguments& arguments) {
  command
      .add_option("index", arguments.index,
                  "The .npy file or the folder that `percepta encode --pool` wrote")
      ->required();
}

void add_access_options(CLI::App& command, server::Settings& server) {
  constexpr const char* kAccessGroup = "Access";
  command.add_option("--host", server.host, "The address to listen on (default: 127.0.0.1)")
      ->type_name("ADDRESS")
      ->group(kAccessGroup);
  command
      .add_option("--port", server.port,
                  "The port (default: 8080, or 3003 for Immich); 0 takes any free one")
      ->check(CLI::Range(0, 65535))
      ->type_name("N")
      ->group(kAccessGroup);
  // Newer releases of CLI11 would leave an optional unset for an empty key.
  command
      .add_option_function<std::string>(
          "--api-key", [&server](const std::string& key) { server.api_key = key; },
          "Require this bearer token (default: $PERCEPTA_API_KEY)")
      ->type_name("KEY")
      ->group(kAccessGroup);
  command
      .add_flag("--no-api-key", server.needs_no_key,
                "Allow listening beyond loopback without a key")
      ->group(kAccessGroup);
  command
      .add_option("--allow-origin", server.allowed_origins,
                  "Answer web pages from this origin, such as https://example.org")
      ->allow_extra_args(false)
      ->type_name("ORIGIN")
      ->group(kAccessGroup);
  command
      .add_option("--allow-host", server.allowed_hosts,
                  "Without a key, also answer requests for this host name")
      ->allow_extra_args(false)
      ->type_name("NAME")
      ->group(kAccessGroup);
}

}  // namespace

void add_json_option(CLI::App& command, Arguments& arguments, const char* help) {
  command.add_flag("--json", arguments.json, help);
}

void add_encode_options(CLI::App& command, Arguments& arguments) {
  constexpr const char* kJobGroup = "Encoding many files";
  CLI::Option* const inputs =
      command.add_option("input", arguments.inputs,
                         "Images, documents, audio, video or folders; - for standard input");
  add_model_name(command, arguments, "-m,--model")->required();
  add_output_options(command, arguments,
                     "A file or - for one input; a folder, or with --pool a .npy file, for many");
  command
      .add_option("--format", arguments.format,
                  "The output's format (default: by its extension, else npy)")
      ->check(CLI::IsMember({"npy", "safetensors"}))
      ->type_name("npy|safetensors");
  CLI::Option* const list =
      command
          .add_option("--list", arguments.list,
                      "Read the inputs from this file, one on each line; - for standard input")
          ->type_name("FILE")
          ->group(kJobGroup);
  add_texts(command, "--text", arguments.texts, "Encode a text in place of files; may be repeated")
      ->take_all()
      ->excludes(inputs, list);
  add_json_option(command, arguments, "Print one line of JSON for each input");
  command.add_flag("--values", arguments.values, "With --json, print the embeddings too")
      ->needs("--json");
  command
      .add_flag("--prune", arguments.prune,
                "Delete the stored rows of files that were deleted, changed or excluded")
      ->group(kJobGroup);
  add_texts(command, "--exclude", arguments.exclude,
            "Leave out a name or a relative path, with wildcards; later runs remember it")
      ->type_name("GLOB")
      ->take_all()
      ->group(kJobGroup);
  command
      .add_flag("--reset-exclude", arguments.reset_exclude,
                "Forget the patterns that earlier runs excluded")
      ->group(kJobGroup);
  add_model_options(command, arguments.options, kInputGroup, kLimitGroup);
}

void add_search_options(CLI::App& command, Arguments& arguments) {
  Query& query = arguments.query;
  add_index_option(command, arguments);
  const CLI::callback_t read_words = [&arguments](const CLI::results_t& words) {
    arguments.words = words.front();
    return true;
  };
  CLI::Option* const words =
      command.add_option("words", read_words, "The words to look for")->type_name("TEXT");
  add_texts(command, "--text", arguments.texts, "The words to look for, as an option")
      ->excludes(words);
  add_one_input(command, arguments, "--like",
                "Search by an image, with or without words; - for standard input");
  add_texts(command, "--not", arguments.unwanted,
            "Rank what matches these words lower; may be repeated")
      ->take_all();
  const auto add_filter = [&](const char* name, std::string& value, const char* type,
                              const char* help) {
    command.add_option(name, value, help)->type_name(type)->group("Filters");
  };
  add_filter("--under", query.under, "FOLDER", "Only files in this folder");
  add_filter("--kind", query.kind, "picture|video|sound|document", "Only files of this kind");
  add_filter("--since", query.since, "DATE",
             "Only files from this year, month or day on, such as 2019-06");
  add_filter("--until", query.until, "DATE",
             "Only files up to and including this year, month or day");
  command.add_option("-k", query.count, "The number of results (default: 10)")
      ->check(CLI::Range(1, 1 << 30))
      ->type_name("N");
  command.add_option("--picture", arguments.picture, "Draw the results into this PNG file")
      ->type_name("FILE");
  add_json_option(command, arguments, "Print one line of JSON for each result");
  command.add_flag("--paths", arguments.prints_paths, "Print only the paths, one on each line")
      ->excludes("--json");
  command
      .add_flag("-0,--null", arguments.ends_with_nulls,
                "Print only the paths, each with a null character, for xargs -0")
      ->excludes("--json");
  add_model_name(command, arguments, "-m,--model",
                 "The model (default: the one that made the index)")
      ->group(kModelGroup);
  add_model_options(command, arguments.options, kUnlisted, kUnlisted);
}

void add_duplicates_options(CLI::App& command, Arguments& arguments) {
  add_index_option(command, arguments);
  command
      .add_option("--similar", arguments.similar,
                  "Also group files that are at least this similar; 0.95 finds bursts and edits")
      ->type_name("COSINE");
  add_json_option(command, arguments, "Print one line of JSON for each group");
}

void add_serve_options(CLI::App& command, Arguments& arguments) {
  server::Settings& server = arguments.server;
  constexpr const char* kImmichGroup = "Immich";
  const auto add_limit = [&](const char* name, auto& limit, double lowest, const char* help) {
    CLI::Option* const option = command.add_option(name, limit, help)->capture_default_str();
    if (const std::string usual = option->get_default_str(); !usual.empty())
      option->description(fmt::format("{} (default: {})", help, usual));
    return option->check(CLI::Range(lowest, 1e18))->type_name("N")->group(kLimitGroup);
  };
  add_model_name(command, arguments, "-m,--model");
  command
      .add_option("--index", arguments.index,
                  "Serve a search page for this index, with the model that made it")
      ->type_name("PATH");
  add_json_option(command, arguments, "Print the status and the URL as JSON");
  add_access_options(command, server);
  command
      .add_flag("--immich", server.is_for_immich,
                "Serve Immich's smart search, with the model that Immich names")
      ->excludes("--model", "--index")
      ->group(kImmichGroup);
  command
      .add_option("--forward", server.forward_url,
                  "Forward faces, OCR and other models to Immich's own service there")
      ->needs("--immich")
      ->type_name("URL")
      ->group(kImmichGroup);
  add_limit("--idle-timeout", server.idle_timeout, 0.1, "Seconds until an unused model is freed")
      ->needs("--immich")
      ->group(kImmichGroup);
  add_model_options(command, arguments.options, kUnlisted, kLimitGroup);
  add_limit("--max-body-bytes", server.max_body_bytes, 1, "The size of a request's body");
  add_limit("--max-queue", server.max_queue, 1, "The number of requests in progress");
  add_limit("--max-flops", server.max_flops, 1, "The operations of all requests in progress");
  add_limit("--max-memory-bytes", server.max_memory_bytes, 1,
            "The memory of all requests in progress");
  add_limit("--cache-bytes", server.cache_bytes, 0,
            "The cache of recent inputs' rows (default: 256 MiB, or 0 for Immich)");
  add_limit("--timeout", server.timeout, 0.1, "Seconds that a client may keep the server waiting");
  command
      .add_option("--max-read-seconds", arguments.options.max_read_seconds,
                  "Seconds to open one file or to draw one page of a PDF (default: 30)")
      ->type_name("N")
      ->group(kLimitGroup);
  add_limit("--shutdown-timeout", server.shutdown_timeout, 0,
            "Seconds that requests have to finish after SIGTERM");
}

void add_with_options(CLI::App& command, Arguments& arguments) {
  // This option only appears in the help, since run() keeps the program's words from CLI11.
  command.add_option("program", arguments.launch.words, "The program to run, and its arguments");
  command
      .add_option("--only", arguments.launch.only,
                  "Use only this integration, and do not run the program without it")
      ->check(CLI::IsMember({"device", "libmtmd"}))
      ->type_name("device|libmtmd");
  command
      .add_option("--libmtmd", arguments.launch.libmtmd_folder,
                  "Take Percepta's libmtmd from this folder")
      ->type_name("FOLDER");
  command.add_flag("--env", arguments.prints_variables,
                   "Print the environment variables that load Percepta, and run nothing");
}

void add_inspect_options(CLI::App& command, Arguments& arguments) {
  add_model_name(command, arguments, "model")->required();
  add_one_input(command, arguments, "input", kInputHelp);
  add_texts(command, "--text", arguments.texts, "A text, in place of a file")->excludes("input");
  add_json_option(command, arguments, "Print the description as JSON");
  add_model_options(command, arguments.options, kUnlisted, kUnlisted);
}

void add_bench_options(CLI::App& command, Arguments& arguments) {
  add_one_input(command, arguments, "input", kInputHelp)->required();
  add_model_name(command, arguments, "-m,--model")->required();
  command.add_option("-n,--runs", arguments.runs, "The number of timed runs (default: 5)")
      ->check(CLI::Range(1, 100000))
      ->type_name("N");
  command
      .add_option("--warm-ups", arguments.warm_ups,
                  "The number of untimed runs before them (default: 1)")
      ->check(CLI::Range(0, 100000))
      ->type_name("N");
  command
      .add_option("--batch", arguments.batch, "The copies of the input in each run (default: 1)")
      ->check(CLI::Range(1, 4096))
      ->type_name("N");
  command.add_flag("--profile", arguments.profile,
                   "Show each operation's time and rate beside the device's peak");
  command.add_flag("--on-device", arguments.on_device, "Leave the timed runs' rows on the GPU");
  add_output_options(command, arguments, "Save the rows in this .npy or .safetensors file");
  add_json_option(command, arguments, "Print the times as JSON");
  add_model_options(command, arguments.options, kUnlisted, kUnlisted);
}

void add_check_options(CLI::App& command, Arguments& arguments) {
  add_one_input(command, arguments, "input", "The file to encode (default: synthetic inputs)");
  add_model_name(command, arguments, "-m,--model")->required();
  add_json_option(command, arguments, "Print one line of JSON for each input");
  add_model_options(command, arguments.options, kUnlisted, kUnlisted);
}

void add_convert_options(CLI::App& command, Arguments& arguments, bool needs_type) {
  add_model_name(command, arguments, "model")->required();
  command.add_option("output", arguments.output, "The GGUF file to write")->required();
  command
      .add_option(
          "type", arguments.type,
          "The matrices' type: q8_0, q4_0, q4_1, q5_0, q5_1, q2_k to q6_k, f16, bf16 or f32")
      ->required(needs_type);
  add_json_option(command, arguments, "Print the result as JSON");
  add_opening_options(command, arguments.options, kLimitGroup);
}

}  // namespace percepta::cli

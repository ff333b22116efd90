// Each command returns the exit status, or throws percepta::Error.
#pragma once

#include <string>
#include <vector>

#include "launcher/launch.h"
#include "percepta/store.hpp"
#include "server/settings.h"

namespace percepta::cli {

/// What the command line said.
struct Arguments {
  std::string model;
  std::vector<std::string> inputs;
  std::vector<std::string> texts;
  std::string list;
  std::string output;
  std::string format;
  std::string picture;
  std::string type = "f16";
  Options options;
  bool json = false;
  bool values = false;
  bool prune = false;
  std::vector<std::string> exclude;
  bool reset_exclude = false;
  int runs = 5;
  int batch = 1;
  int warm_ups = 1;
  bool profile = false;
  bool on_device = false;
  std::string index;
  std::optional<std::string> words;
  std::vector<std::string> unwanted;
  Query query;  ///< The command line sets only its count and its filters.
  bool prints_paths = false;
  bool ends_with_nulls = false;
  float similar = 0;
  server::Settings server;
  launcher::Request launch;
  bool prints_variables = false;

  bool pools() const { return options.named.contains("pool"); }
};

int encode(const Arguments& given);
int encode_texts(const Arguments& arguments);
int search(const Arguments& given);
int duplicates(const Arguments& arguments);
int serve(const Arguments& given);
int with(const Arguments& arguments);
int inspect(const Arguments& arguments);
int bench(const Arguments& arguments);
int check_rows(const Arguments& arguments);
int convert(const Arguments& arguments);
int list_devices(const Arguments& arguments);
int list_families(const Arguments& arguments);

}  // namespace percepta::cli

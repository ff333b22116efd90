// Each command returns the exit status, or throws percepta::Error.
#pragma once

#include <string>
#include <vector>

#include "percepta/percepta.hpp"

namespace percepta::cli {

/// In the order of percepta_track.
inline constexpr std::array<std::string_view, 3> kTracks{"auto", "video", "sound"};

struct ServerArguments {
  std::string host = "127.0.0.1";
  int port = 8080;
  std::string api_key;
  int64_t max_body_bytes = int64_t{64} << 20;
  int64_t max_queue = 256;
  double max_flops = 1e14;
  int64_t max_memory_bytes = int64_t{4} << 30;
  double timeout = 30;
  int64_t cache_bytes = int64_t{256} << 20;
};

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
  int runs = 5;
  int batch = 1;
  int warm_ups = 1;
  bool profile = false;
  bool on_device = false;
  std::string index;
  int hits = 10;
  ServerArguments server;
};

int encode(const Arguments& given);
int encode_texts(const Arguments& arguments);
int search(const Arguments& given);
int serve(const Arguments& given);
int inspect(const Arguments& arguments);
int bench(const Arguments& arguments);
int check_rows(const Arguments& arguments);
int rewrite(const Arguments& arguments);
int list_devices(const Arguments& arguments);
int list_families(const Arguments& arguments);

}  // namespace percepta::cli

// Each command returns the exit status, or throws percepta::Error.
#pragma once

#include <string>
#include <vector>

#include "percepta/percepta.hpp"

namespace percepta::cli {

/// In the order of percepta_track.
inline constexpr std::array<std::string_view, 3> kTracks{"auto", "video", "sound"};

/// What the command line said.
struct Arguments {
  std::string model;
  std::vector<std::string> inputs;
  std::string list;
  std::string output;
  std::string format;
  std::string picture;
  std::string type = "f16";
  Options options;
  bool json = false;
  bool prune = false;
  int runs = 5;
  int batch = 1;
  int warm_ups = 1;
  bool profile = false;
  bool on_device = false;
};

/// Refuses outputs that would overwrite an input or each other.
void protect_sources(const Arguments& arguments);

int encode(const Arguments& given);
int inspect(const Arguments& arguments);
int bench(const Arguments& arguments);
int check_rows(const Arguments& arguments);
int rewrite(const Arguments& arguments);
int list_devices(const Arguments& arguments);
int list_families(const Arguments& arguments);

}  // namespace percepta::cli

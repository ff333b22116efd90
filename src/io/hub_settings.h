// What the environment says of the hub, as its Python client reads it.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace percepta::io {

struct HubSettings {
  std::string endpoint;
  std::string token;
  bool withholds_token = false;  ///< The user has asked that no token be sent.
  std::filesystem::path cache;
  bool makes_links = true;
  std::string offline_variable;  ///< The one that forbids using the network, if any does.
  int question_seconds = 0;      ///< For which the hub may say nothing about a file.
  int download_seconds = 0;

  static HubSettings from_environment();
};

/// The number at the start, if it is not negative.
std::optional<int64_t> count_in(std::string_view text);

}  // namespace percepta::io

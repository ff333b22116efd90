#include "cli/inputs.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <set>

namespace percepta::cli {
namespace {

namespace fs = std::filesystem;

/// Without the blanks around it, unless a file really has them.
std::string trimmed(const std::string& path) {
  const size_t first = path.find_first_not_of(" \t");
  std::string inner = path.substr(first, path.find_last_not_of(" \t") + 1 - first);
  std::error_code ignored;
  if (inner != path && fs::exists(path, ignored)) return path;
  return inner;
}

std::vector<std::string> read_list(const std::string& path) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  std::ifstream list(path == "-" ? "/dev/stdin" : path);
  std::vector<std::string> paths;
  for (std::string line; std::getline(list, line);) {
    if (line.find('\0') != std::string::npos) {
      throw Error(
          PERCEPTA_ERROR_INPUT,
          fmt::format(
              "{}: this is UTF-16, or no text at all; save it as UTF-8, with one path on each line",
              path));
    }
    if (line.starts_with(kByteOrderMark)) line.erase(0, kByteOrderMark.size());
    for (size_t begin = 0; begin < line.size();) {
      const size_t end = std::min(line.find('\r', begin), line.size());
      if (line.find_first_not_of(" \t", begin) < end)
        paths.push_back(trimmed(line.substr(begin, end - begin)));
      begin = end + 1;
    }
  }
  if (!list.eof())
    throw std::system_error(errno, std::generic_category(), path + ": cannot read it");
  return paths;
}

/// Without links resolved, which would lead away from the names that the user knows.
fs::path absolute_of(const fs::path& path) {
  const fs::path whole = fs::absolute(path).lexically_normal();
  return whole.has_filename() ? whole : whole.parent_path();
}

/// The deepest folder that holds all the paths that count: the folders, and the listed files.
class CommonFolder {
 public:
  void add(const std::string& path, bool is_listed) {
    std::error_code ignored;
    const bool is_folder = fs::is_directory(path, ignored);
    if (!is_folder && (!is_listed || path == "-")) return;
    const fs::path own = is_folder ? absolute_of(path) : absolute_of(path).parent_path();
    if (folder_.empty()) folder_ = own;
    while (*own.lexically_relative(folder_).begin() == "..") folder_ = folder_.parent_path();
  }

  fs::path name_of(const std::string& path) const {
    const fs::path name = absolute_of(path).lexically_relative(folder_);
    return name == "." ? "" : name;
  }

 private:
  fs::path folder_;
};

class Gatherer {
 public:
  Gatherer(const std::string& output, const CommonFolder& common) : common_(common) {
    std::error_code absent;
    output_ = fs::canonical(output, absent);
  }

  void add(const std::string& path, bool is_listed) {
    std::error_code ignored;
    if (!fs::is_directory(path, ignored)) {
      return inputs_.push_back(
          {path, is_listed && path != "-" ? common_.name_of(path) : fs::path(path).filename()});
    }
    if (fs::equivalent(path, output_, ignored))
      throw Error(PERCEPTA_ERROR_ARGUMENT,
                  fmt::format("{}: the rows need a folder of their own", path));
    walk(path, common_.name_of(path));
  }

  std::vector<Input> finish() && { return std::move(inputs_); }

 private:
  void walk(const fs::path& folder, const fs::path& name) {
    std::error_code error;
    const fs::path real = fs::canonical(folder, error);
    if (!error && (real == output_ || !visited_.insert(real).second)) return;  // Links may loop.
    std::vector<fs::directory_entry> entries(fs::directory_iterator(folder, error), {});
    // What cannot be read becomes an input, and so is reported in its turn.
    if (error) return inputs_.push_back({folder, name});
    std::ranges::sort(entries);
    for (const fs::directory_entry& entry : entries) {
      const fs::path file = entry.path().filename();
      if (file.native().starts_with('.')) continue;
      if (entry.is_directory(error)) {
        walk(entry.path(), name / file);
      } else if (!entry.is_other(error)) {
        inputs_.push_back({entry.path(), name / file, true});
      }
    }
  }

  const CommonFolder& common_;
  fs::path output_;
  std::set<fs::path> visited_;
  std::vector<Input> inputs_;
};

}  // namespace

bool is_named_as_media(const std::string& path, const Encoder& encoder) {
  std::string ending = fs::path(path).extension().string() + ' ';
  std::ranges::transform(ending, ending.begin(), [](unsigned char c) { return std::tolower(c); });
  const auto is_among = [&](percepta_modality modality, std::string_view endings) {
    return encoder.tower(modality) != nullptr && ending.size() > 1 &&
           endings.find(ending) != std::string_view::npos;
  };
  return is_among(PERCEPTA_PICTURE,
                  ".jpg .jpeg .png .webp .gif .tif .tiff .bmp .heic .heif .avif .jxl ") ||
         is_among(PERCEPTA_SOUND, ".wav .flac .mp3 .m4a .aac .ogg .oga .opus .aif .aiff .mka ");
}

std::vector<Input> gather_inputs(const Arguments& arguments, const std::string& job_folder) {
  const std::vector listed =
      arguments.list.empty() ? std::vector<std::string>() : read_list(arguments.list);
  CommonFolder common;
  for (const std::string& path : arguments.inputs) common.add(path, false);
  for (const std::string& path : listed) common.add(path, true);
  Gatherer gatherer(job_folder, common);
  for (const std::string& path : arguments.inputs) gatherer.add(path, false);
  for (const std::string& path : listed) gatherer.add(path, true);
  std::vector<Input> inputs = std::move(gatherer).finish();
  if (inputs.empty()) {
    throw Error(PERCEPTA_ERROR_INPUT,
                fmt::format("{}: there are no files in it",
                            arguments.list.empty() ? arguments.inputs.front() : arguments.list));
  }
  return inputs;
}

}  // namespace percepta::cli

#include "store/inputs.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace percepta::store {
namespace {

/// Drops the blanks around a path, and the quotes that Windows's "Copy as path" adds, unless a file
/// really has them.
std::string path_in(std::string_view line) {
  std::string_view inner = trimmed(line, " \t");
  if (inner.size() > 2 && inner.front() == '"' && inner.back() == '"')
    inner = inner.substr(1, inner.size() - 2);
  return std::string(inner != line && !is_gone(std::string(line)) ? line : inner);
}

std::vector<std::string> read_list(const std::string& path) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  const std::string text = read_file(path == kStandardInput ? "/dev/stdin" : path);
  if (text.find('\0') != std::string::npos) {
    throw Failure(
        Fault::kInput, path,
        "this is UTF-16, or not text at all; save it as UTF-8, with one path on each line");
  }
  std::vector<std::string> paths;
  for (std::string_view rest = text; !rest.empty();) {
    std::string_view line = rest.substr(0, rest.find_first_of("\r\n"));
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    if (line.starts_with(kByteOrderMark)) line.remove_prefix(kByteOrderMark.size());
    if (line.find_first_not_of(" \t") != std::string_view::npos) paths.push_back(path_in(line));
  }
  return paths;
}

class Walker {
 public:
  Walker(const Exclusions& exclusions, const fs::path& job_folder, GivenPaths::Found& found)
      : exclusions_(exclusions), found_(found) {
    std::error_code is_absent;
    job_folder_ = fs::canonical(job_folder, is_absent);
  }

  bool is_excluded(const std::string& absolute) {
    const bool is_left_out = exclusions_.excludes(absolute);
    found_.excluded += is_left_out ? 1 : 0;
    return is_left_out;
  }

  void walk(const fs::path& folder, const fs::path& absolute, const fs::path& name) {
    std::error_code error;
    const fs::path real = fs::canonical(folder, error);
    if (!error && (real == job_folder_ || !visited_.insert(real).second))
      return;  // Links may loop.
    std::vector<fs::directory_entry> entries(fs::directory_iterator(folder, error), {});
    // A folder that cannot be read becomes an input, and so is reported in its turn.
    if (error) return found_.inputs.push_back({folder.string(), name.generic_string(), true});
    std::ranges::sort(entries);
    for (const fs::directory_entry& entry : entries) {
      const fs::path file = entry.path().filename();
      if (file.string().starts_with('.') || is_excluded((absolute / file).generic_string()))
        continue;
      if (entry.is_directory(error)) {
        walk(entry.path(), absolute / file, name / file);
      } else if (!entry.is_other(error)) {
        found_.inputs.push_back({entry.path().string(), (name / file).generic_string(), true});
      }
    }
  }

 private:
  const Exclusions& exclusions_;
  GivenPaths::Found& found_;
  fs::path job_folder_;
  std::set<fs::path> visited_;
};

}  // namespace

GivenPaths::GivenPaths(const std::vector<std::string>& paths, const std::string& list)
    : list_(list) {
  for (const std::string& path : paths) add(path, false);
  if (list.empty()) return;
  for (const std::string& path : read_list(list)) add(path, true);
}

void GivenPaths::add(const std::string& path, bool is_listed) {
  if (path.empty()) fail(Fault::kArgument, "an input's path is empty");
  std::error_code ignored;
  const Path& given = paths_.emplace_back(
      Path{path, is_listed && path != kStandardInput, fs::is_directory(path, ignored)});
  const std::string absolute = absolute_path(path);
  if (given.is_folder) {
    folders_.insert(absolute);
  } else if (!is_listed && is_gone(path)) {
    missing_.insert(absolute);
  }
  if (!given.is_folder && !given.is_listed) return;
  const std::string_view own = given.is_folder ? absolute : parent_of(absolute);
  if (common_folder_.empty()) common_folder_ = own;
  while (!lies_in(own, common_folder_)) common_folder_.resize(parent_of(common_folder_).size());
}

std::string GivenPaths::name_of(const Path& given) const {
  if (!given.is_folder && !given.is_listed) return fs::path(given.path).filename().string();
  const fs::path name = fs::path(absolute_path(given.path)).lexically_relative(common_folder_);
  return name == "." ? "" : name.generic_string();
}

GivenPaths::Found GivenPaths::walk(const Exclusions& exclusions, const fs::path& job_folder) const {
  Found found;
  Walker walker(exclusions, job_folder, found);
  for (const Path& given : paths_) {
    const std::string absolute = absolute_path(given.path);
    if (std::error_code ignored; given.is_folder && fs::equivalent(given.path, job_folder, ignored))
      throw Failure(Fault::kArgument, given.path, "the rows need a folder of their own");
    if (given.is_folder) {
      walker.walk(given.path, absolute, name_of(given));
    } else if (!walker.is_excluded(absolute)) {
      found.inputs.push_back({given.path, name_of(given)});
    }
  }
  if (!found.inputs.empty() || found.excluded > 0) return found;
  if (list_.empty() && paths_.empty()) fail(Fault::kArgument, "give files or folders to encode");
  throw Failure(Fault::kInput, list_.empty() ? paths_.front().path : list_,
                "there are no files in it");
}

bool is_named_as_media(const std::string& path, const Model& model) {
  const std::string ending = lower_case(fs::path(path).extension().string()) + ' ';
  const auto is_among = [&](Kind kind, std::string_view endings) {
    return ending.size() > 1 && endings.find(ending) != std::string_view::npos &&
           !model.family(kind).empty();
  };
  return is_among(Kind::kPicture,
                  ".jpg .jpeg .png .webp .gif .tif .tiff .bmp .heic .heif .avif .jxl "
                  ".dng .cr2 .cr3 .nef .nrw .arw .raf .orf .rw2 .pef .srw .pdf ") ||
         is_among(Kind::kSound,
                  ".wav .flac .mp3 .m4a .aac .ogg .oga .opus .aif .aiff .mka "
                  ".amr .wma .caf .ac3 .wv ");
}

}  // namespace percepta::store

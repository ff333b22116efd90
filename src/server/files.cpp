// The routes that show an indexed file. Each takes the id of a result, and never a path.
#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <regex>

#include "base/text.h"
#include "server/routes.h"

namespace percepta::server {
namespace {

namespace fs = std::filesystem;

Hit file_of(const Served& model, const Index& index, const Request& request) {
  const auto id = request.query.find("id");
  if (id != request.query.end()) {
    if (std::optional<Hit> file = model.index->find(index, id->second)) return *std::move(file);
  }
  throw Refusal(kNotFound, "the id is not that of a current result; search again");
}

/// No other site may show the file, and nothing in it is ever run. An id stands for one content, so
/// the browser may keep the reply.
Fields headers_of_file() {
  return {{"Content-Security-Policy", "default-src 'none'; sandbox"},
          {"Cross-Origin-Resource-Policy", "same-origin"},
          {"Cache-Control", "private, max-age=3600"}};
}

Reply preview(const Served& model, const Request& request, Resources& resources, int side) {
  const Index index = model.index->latest();
  const Hit file = file_of(model, index, request);
  const auto claim = std::make_shared<Admission::Claim>(resources.admission);
  claim->add({.requests = 1});
  const auto draw = [&](const Hooks& hooks) { return index.preview(file.row, side, hooks); };
  try {
    return {.body = resources.previews.run(request, draw),
            .type = "image/jpeg",
            .headers = headers_of_file(),
            .claim = claim};
  } catch (const Error& error) {
    throw Refusal(error.status() == PERCEPTA_ERROR_MEMORY ? kUnavailable : kNotFound, error.what());
  }
}

/// Safari plays only what is given its own type. All other files are only for saving.
std::string type_of(const fs::path& path) {
  static const Fields kTypes{
      {".mp4", "video/mp4"},   {".m4v", "video/mp4"},   {".mov", "video/quicktime"},
      {".webm", "video/webm"}, {".m4a", "audio/mp4"},   {".mp3", "audio/mpeg"},
      {".wav", "audio/wav"},   {".flac", "audio/flac"}, {".ogg", "audio/ogg"},
      {".opus", "audio/ogg"},  {".aac", "audio/aac"}};
  const auto found = kTypes.find(lower_case(path.extension().string()));
  return found != kTypes.end() ? found->second : "application/octet-stream";
}

/// Every byte is escaped, so no name can end the header.
std::string disposition_of(const fs::path& path) {
  std::string header = "attachment; filename*=UTF-8''";
  for (const unsigned char byte : path.filename().string()) header += fmt::format("%{:02X}", byte);
  return header;
}

struct Range {
  int64_t begin = 0;
  int64_t end = 0;
};

/// Returns nothing unless the header asks for one range, in which case HTTP lets the whole file be
/// sent. A player asks for all the rest and then reads slowly, so it is given a part at a time.
std::optional<Range> range_of(const std::string& header, int64_t size) {
  constexpr int64_t kMostBytes = int64_t{4} << 20;
  constexpr size_t kLongestHeader = 64;
  static const std::regex kOneRange(R"(bytes=(\d{0,18})-(\d{0,18}))");
  std::smatch match;
  if (header.size() > kLongestHeader || !std::regex_match(header, match, kOneRange))
    return std::nullopt;
  const bool has_first = match.length(1) > 0;
  const bool has_last = match.length(2) > 0;
  if (!has_first && !has_last) return std::nullopt;
  if (!has_first) return Range{size - std::min<int64_t>(std::stoll(match[2]), size), size};
  const int64_t begin = std::stoll(match[1]);
  return Range{begin,
               std::min<int64_t>(has_last ? std::stoll(match[2]) + 1 : begin + kMostBytes, size)};
}

}  // namespace

Reply send_thumbnail(const Served& model, const Request& request, Resources& resources) {
  return preview(model, request, resources, 400);
}

Reply send_preview(const Served& model, const Request& request, Resources& resources) {
  return preview(model, request, resources, 1600);
}

Reply send_original(const Served& model, const Request& request, Resources& /*resources*/) {
  const Hit file = file_of(model, model.index->latest(), request);
  std::error_code error;
  // This fails for all but a regular file, so a pipe that has taken the name is never opened.
  const auto size = static_cast<int64_t>(fs::file_size(file.input, error));
  const auto stream = std::make_shared<std::ifstream>();
  if (!error && (file.bytes < 0 || size == file.bytes)) stream->open(file.input, std::ios::binary);
  if (!stream->is_open()) {
    throw Refusal(kNotFound, fmt::format("{}: the file is missing or unreadable, or has changed "
                                         "since it was encoded; encode it again",
                                         file.input));
  }
  Reply reply{.type = type_of(file.input), .headers = headers_of_file()};
  reply.headers["Accept-Ranges"] = "bytes";
  reply.headers["Content-Disposition"] = disposition_of(file.input);
  const std::optional<Range> asked = range_of(request.header("range"), size);
  const Range range = asked.value_or(Range{0, size});
  if (asked && range.begin >= range.end)
    return {.status = kBadRange, .headers = {{"Content-Range", fmt::format("bytes */{}", size)}}};
  if (asked) {
    reply.status = kPartialContent;
    reply.headers["Content-Range"] =
        fmt::format("bytes {}-{}/{}", range.begin, range.end - 1, size);
  }
  reply.streamed_bytes = range.end - range.begin;
  reply.read_body = [stream, range](uint64_t offset, char* block, size_t capacity) {
    stream->seekg(range.begin + static_cast<int64_t>(offset));
    return static_cast<size_t>(
        stream->read(block, static_cast<std::streamsize>(capacity)).gcount());
  };
  return reply;
}

}  // namespace percepta::server

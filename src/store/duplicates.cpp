#include "store/duplicates.h"

#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "base/digest.h"
#include "base/parallel.h"
#include "store/cosine.h"
#include "store/likeness.h"
#include "store/neighbours.h"

namespace percepta::store {
namespace {

/// A copy that was shrunk or compressed again keeps at least this cosine, and few other files do.
constexpr float kLeastCosineOfACopy = 0.85F;

/// Returns the digest that the file has now, or nothing if it is gone or has changed.
std::optional<std::string> present_digest(const Source& file) try {
  if (!Stamp::of(file.input).is_file()) return std::nullopt;
  std::string digest = sha256_of(Content::of_file(file.input));
  if (!file.sha256.empty() && digest != file.sha256) return std::nullopt;
  return digest;
} catch (const Failure&) {
  return std::nullopt;
}

/// Keeps the files that are as they were encoded, and each only once. A link, or a second way to
/// the same folder, is no copy: deleting the one would lose the other.
void keep_real_files(Duplicates& group) {
  std::vector<Match> kept;
  std::unordered_multimap<int64_t, std::string> by_inode;
  std::ranges::stable_partition(group.files, [](const Match& file) {
    std::error_code ignored;
    return !fs::is_symlink(file.source.input, ignored);
  });
  for (Match& file : group.files) {
    const std::string& path = file.source.input;
    const os::FileStatus status = os::status_of(path).value_or(os::FileStatus());
    const auto inode = static_cast<int64_t>(status.inode);
    const auto [first, last] = by_inode.equal_range(inode);
    std::error_code ignored;
    if (std::any_of(first, last,
                    [&](const auto& other) { return fs::equivalent(path, other.second, ignored); }))
      continue;
    std::optional<std::string> digest = present_digest(file.source);
    if (!digest) continue;
    by_inode.emplace(inode, path);
    file.source.sha256 = *std::move(digest);
    file.source.bytes = status.bytes;
    kept.push_back(std::move(file));
  }
  group.files = std::move(kept);
  const auto has_first_content = [&](const Match& file) {
    return file.source.sha256 == group.files.front().source.sha256;
  };
  if (std::ranges::all_of(group.files, has_first_content)) group.likeness = Likeness::kEqual;
}

int64_t wasted_bytes(const Duplicates& group) {
  int64_t bytes = -group.files.front().source.bytes;
  for (const Match& file : group.files) bytes += file.source.bytes;
  return bytes;
}

class Finder {
 public:
  Finder(const Stored& stored, const DuplicateSearch& search) : stored_(stored), search_(search) {
    list_contents();
    read_vectors();
  }

  std::vector<Duplicates> run() {
    const float least =
        search_.similar > 0 ? std::min(search_.similar, kLeastCosineOfACopy) : kLeastCosineOfACopy;
    const Neighbours neighbours(vectors_, stored_.shape().width, least);
    const int64_t count = std::ssize(contents_);
    in_parallel(count, 0, 0.7, [&](int32_t index) {
      Copies& content = contents_[index];
      content.has_neighbours = !neighbours.of(index).empty();
      if (content.has_neighbours) content.miniature = Miniature::of(*content.files.front());
    });
    std::vector<Duplicates> groups;
    for (int32_t index = 0; index < count; ++index) {
      if (contents_[index].is_taken) continue;
      search_.progress(0.7 + 0.2 * index / static_cast<double>(count));
      Duplicates group = group_around(index, neighbours);
      if (group.files.size() > 1) groups.push_back(std::move(group));
    }
    in_parallel(std::ssize(groups), 0.9, 1, [&](int32_t index) { keep_real_files(groups[index]); });
    std::erase_if(groups, [](const Duplicates& group) { return group.files.size() < 2; });
    std::ranges::stable_sort(groups, std::greater(), wasted_bytes);
    return groups;
  }

 private:
  /// The files that have one content.
  struct Copies {
    std::vector<const Source*> files;
    bool has_neighbours = false;
    bool is_taken = false;
    std::optional<Miniature> miniature;
  };

  /// The largest comes first, and so leads its group.
  void list_contents() {
    std::unordered_map<std::string_view, size_t> by_digest;
    for (const Source& file : stored_.inputs()) {
      if (!Stamp::of(file.input).is_file()) continue;
      const size_t index = file.sha256.empty()
                               ? contents_.size()
                               : by_digest.try_emplace(file.sha256, contents_.size()).first->second;
      if (index == contents_.size()) contents_.emplace_back();
      contents_[index].files.push_back(&file);
    }
    std::ranges::stable_sort(contents_, std::greater(),
                             [](const Copies& content) { return content.files.front()->bytes; });
  }

  /// A file's vector is the mean direction of its moments.
  void read_vectors() {
    const auto [rows, width] = stored_.shape();
    std::vector<int32_t> owners(rows, -1);
    for (int32_t index = 0; index < std::ssize(contents_); ++index) {
      const Source& file = *contents_[index].files.front();
      std::fill_n(owners.begin() + file.first_row, file.rows, index);
    }
    vectors_.resize(contents_.size() * width);
    std::vector<float> unit(width);
    const auto sum_of = [&](int64_t index) {
      return std::span(vectors_).subspan(index * unit.size(), unit.size());
    };
    stored_.scan(0, 1, [&](int64_t first_row, int64_t count, const float* values) {
      for (int64_t i = 0; i < count && values != nullptr; ++i) {
        std::copy_n(values + i * unit.size(), unit.size(), unit.begin());
        const int32_t owner = owners[first_row + i];
        if (owner >= 0 && normalize(unit))
          std::ranges::transform(unit, sum_of(owner), sum_of(owner).begin(), std::plus());
      }
    });
    for (int64_t index = 0; index < std::ssize(contents_); ++index) normalize(sum_of(index));
  }

  /// Works in batches, between which this thread reports a share between `from` and `to`.
  void in_parallel(int64_t count, double from, double to,
                   const std::function<void(int32_t)>& task) const {
    const int64_t batch = int64_t{16} * search_.threads;
    for (int64_t first = 0; first < count; first += batch) {
      search_.progress(
          std::lerp(from, to, static_cast<double>(first) / static_cast<double>(count)));
      parallel_for(search_.threads, std::min(batch, count - first),
                   [&](int64_t i, int /*worker*/) { task(static_cast<int32_t>(first + i)); });
    }
  }

  std::optional<Likeness> likeness_of(const Copies& a, const Copies& b, float cosine) const {
    const Source& first = *a.files.front();
    const Source& second = *b.files.front();
    if (b.is_taken || std::string_view(first.kind_name()) != second.kind_name())
      return std::nullopt;
    if (a.miniature && b.miniature && a.miniature->resembles(*b.miniature) &&
        show_the_same(first, second))
      return Likeness::kNearEqual;
    if (search_.similar > 0 && cosine >= search_.similar) return Likeness::kSimilar;
    return std::nullopt;
  }

  /// Each file is compared with the first itself, so that no chain of small steps joins unlike
  /// ones.
  Duplicates group_around(int32_t index, const Neighbours& neighbours) {
    Duplicates group;
    const auto take = [&](Copies& content, float cosine) {
      content.is_taken = true;
      for (const Source* file : content.files) group.files.push_back({*file, cosine});
    };
    take(contents_[index], 1);
    if (!contents_[index].has_neighbours) return group;
    const std::vector<int32_t> others = neighbours.of(index);
    std::vector<std::optional<Likeness>> verdicts(others.size());
    parallel_for(search_.threads, std::ssize(others), [&](int64_t i, int /*worker*/) {
      verdicts[i] =
          likeness_of(contents_[index], contents_[others[i]], neighbours.cosine(index, others[i]));
    });
    for (size_t i = 0; i < others.size(); ++i) {
      const std::optional<Likeness> verdict = verdicts[i];
      if (!verdict) continue;
      group.likeness = std::max(group.likeness, *verdict);
      take(contents_[others[i]], neighbours.cosine(index, others[i]));
    }
    return group;
  }

  const Stored& stored_;
  const DuplicateSearch& search_;
  std::vector<Copies> contents_;
  std::vector<float> vectors_;
};

}  // namespace

std::vector<Duplicates> find_duplicates(const Stored& stored, const DuplicateSearch& search) {
  if (!(search.similar >= 0 && search.similar <= 1))
    fail(Fault::kArgument, "similar is {}, but must be a cosine between 0 and 1", search.similar);
  return Finder(stored, search).run();
}

}  // namespace percepta::store

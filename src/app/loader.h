#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "base/selection.h"
#include "import/captures.h"
#include "import/reader.h"

namespace stepwatch::app {

/// For a message about where input was looked for.
std::string describe(const std::vector<Path>& paths);

/// For profiles that were read, but have nothing in them.
Error nothing_to_show(const std::string& where);

/// Throws UsageError if writing to `output` would overwrite a recording, of whichever run.
void check_not_a_recording(const Path& output);
/// The same for a recording or one of `inputs`.
void check_not_an_input(const Path& output, std::span<const Path> inputs);

struct LoadOptions {
  Parts parts;
  Patterns as_range;
  Selection ranks;
  unsigned jobs = 0;
  /// msprof-analyze trusts a file's name over its metadata.
  bool prefer_named_rank = false;
};

template <class Digest>
struct Loaded {
  Capture capture;
  Digest digest;
};

/// The map step: reads files in parallel, and reduces each profile before the next is read.
class Loader {
 public:
  /// `where` says where the sources were looked for.
  Loader(std::vector<Source> sources, std::string where, LoadOptions options, Warnings& warnings);

  /// Returns what `reduce(profile, capture, warnings)` made of each profile of the selected ranks,
  /// in file order. `reduce` runs on several threads, and a capture may get its rank only later.
  /// Throws Error if that leaves nothing. The captures refer to this Loader.
  template <class Reduce>
  auto load(Reduce reduce) {
    using Digest = std::invoke_result_t<Reduce, Profile, const Capture&, Warnings&>;
    std::vector<std::vector<Digest>> digests(files_.size());
    read_all([&](std::size_t file, Profile&& profile, const Capture& capture, Warnings& warnings) {
      digests[file].push_back(reduce(std::move(profile), capture, warnings));
    });
    std::vector<Loaded<Digest>> loaded;
    for (std::size_t file = 0; file < files_.size(); ++file) {
      for (std::size_t batch = 0; batch < files_[file].captures.size(); ++batch) {
        const Capture& capture = files_[file].captures[batch];
        if (!options_.ranks.contains(capture.rank)) continue;
        loaded.push_back({capture, std::move(digests[file][batch])});
      }
    }
    return loaded;
  }

  /// Whether some rank was not selected, or could not be read.
  bool left_ranks_out() const { return left_ranks_out_; }

  /// The files that are profiles, whether they were used or not.
  std::vector<Path> inputs() const;

 private:
  using Consumer = std::function<void(std::size_t, Profile&&, const Capture&, Warnings&)>;

  struct File {
    Source source;
    std::vector<Capture> captures;
    /// Those that were left unread or could not be read.
    std::set<Rank> unread_ranks;
    bool is_profile = true;
    Warnings warnings;
  };

  void read_all(const Consumer& consume);
  void read_file(std::size_t index, ReadRequest request, const Consumer& consume);
  std::optional<Rank> rank_of(const File& file, std::optional<Rank> stated) const;
  bool wants(File& file, Rank rank) const;
  void finish();

  std::vector<File> files_;
  std::string where_;
  LoadOptions options_;
  Warnings* warnings_;
  bool left_ranks_out_ = false;
  // The databases that were read, which JSON of the same rank or capture gives way to.
  std::map<Rank, const Source*> database_of_rank_;
  std::set<Path> database_folders_;
};

/// Throws Error if `selection` leaves none of the captures' steps, of which it leaves `selected`.
void check_steps(const Selection& selection, const std::vector<StepId>& selected,
                 std::span<Capture* const> captures, const std::string& where, Warnings& warnings);

template <class Digest>
std::vector<Capture*> captures_of(std::vector<Loaded<Digest>>& loaded) {
  std::vector<Capture*> captures;
  captures.reserve(loaded.size());
  for (Loaded<Digest>& one : loaded) captures.push_back(&one.capture);
  return captures;
}

}  // namespace stepwatch::app

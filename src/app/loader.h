#pragma once

#include <functional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "app/file_reading.h"
#include "app/options.h"

namespace stepwatch::app {

/// For a message about where input was looked for.
std::string describe(const std::vector<Path>& paths);

/// For profiles that were read, but have nothing in them.
Error nothing_to_show(const std::string& where);

/// For reading all that `summary` looks at. Throws UsageError for a malformed filter.
LoadOptions reading_options(const Filters& filters, bool with_memory);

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
    return collect(std::move(digests));
  }

  // The steps of `load`, for whoever has the files read elsewhere.

  /// The files to read next; none once all have been. Databases go first, so that JSON is read
  /// only for the ranks that have no sound database.
  std::vector<std::size_t> next_wave();
  const Databases& databases() const { return databases_; }
  void take(std::size_t file, FileOutcome outcome);

  /// `digests` has one for each capture of each file.
  template <class Digest>
  std::vector<Loaded<Digest>> collect(std::vector<std::vector<Digest>> digests) {
    finish();
    std::vector<Loaded<Digest>> loaded;
    for (std::size_t file = 0; file < files_.size(); ++file) {
      for (std::size_t batch = 0; batch < files_[file].outcome.captures.size(); ++batch) {
        const Capture& capture = files_[file].outcome.captures[batch];
        if (!options_.ranks.contains(capture.rank)) continue;
        loaded.push_back({capture, std::move(digests[file][batch])});
      }
    }
    return loaded;
  }

  std::size_t file_count() const { return files_.size(); }
  const Source& source(std::size_t file) const { return files_[file].source; }
  std::uintmax_t total_bytes() const;

  /// Whether some rank was not selected, or could not be read.
  bool left_ranks_out() const { return left_ranks_out_; }

  /// The files that are profiles, whether they were used or not.
  std::vector<Path> inputs() const;

 private:
  using Consumer = std::function<void(std::size_t, Profile&&, const Capture&, Warnings&)>;

  struct File {
    Source source;
    FileOutcome outcome;
  };

  void read_all(const Consumer& consume);
  void finish();

  std::vector<File> files_;
  std::string where_;
  LoadOptions options_;
  Warnings* warnings_;
  bool left_ranks_out_ = false;
  int waves_ = 0;
  Databases databases_;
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

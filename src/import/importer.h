#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/warnings.h"
#include "import/choices.h"
#include "import/file_head.h"
#include "import/source.h"
#include "model/sink.h"

/// Importers turn files into the events of model/profile.h. All knowledge of a format ends here.
///
/// Each format has one Importer, in a folder of its own, and registry.cpp lists them. A search
/// (discover.h) shows each file's head to the importers in turn, and the first that knows it makes
/// it a Source. Content decides, since users rename files; a name counts only for a file that
/// nobody knows, so that a damaged profile is reported and not passed over.
///
/// Reading pushes into a ProfileSink: one profile for each capture of each rank that the file
/// holds. Most sources are a rank's main file, which says what the rank did in some stretch of
/// time. A supplement adds to a rank what no main file has, and never competes with one.
///
/// Input is untrusted. A file that cannot be read throws an Error that names it, and a bad event
/// in a readable file is counted in Warnings. An importer has no state, and reads on many threads.
namespace stepwatch {

struct ReadRequest {
  Parts parts;
  Choices choices;
  /// Asked as soon as a rank is certain; after a no, its events need not be read.
  std::function<bool(Rank)> wants_rank = [](Rank) { return true; };
  /// Told of each stretch of the file that has been read, in bytes.
  ProgressSink on_progress = [](std::uintmax_t) {};
  /// Told of one of a source's files that is lost or damaged, while the reading goes on.
  std::function<void(Problem, const Error&)> on_bad_file = [](Problem, const Error&) {};
};

/// The file is sound, but is something other than a profile.
class NotAProfile : public Error {
 public:
  using Error::Error;
};

/// A folder that is about to be searched.
struct Folder {
  /// Absolute, and so with a name.
  Path location;
  /// In natural order. What is left here is searched.
  std::vector<Path> entries;
  /// Searches a path at once, and returns whether it held a source.
  std::function<bool(const Path&)> search;

  std::string name() const { return location.filename(); }
};

struct RunChoice {
  /// As `--run` gives it.
  std::string id;
  /// Whether a rank that has started to record counts before its first event.
  bool keeps_silent = false;
};

/// How a long source can be read a stretch of steps at a time.
struct Cutting {
  /// If no cut was asked for: the numbers of its steps, in order.
  std::vector<Interval> steps;
  /// Those of the cuts asked for that it can make.
  std::vector<StepId> cuts;
  /// If that is all of them: the Stretch::place of what lies before, between and after them. It is
  /// empty where the source has no step.
  std::vector<std::string> stretches;
};

class Importer {
 public:
  struct Traits {
    std::string_view name;
    /// For the list of what was looked for, such as "an Ascend database". Empty to leave it out.
    std::string_view description;
    /// Set for a format that is read first, so that a rank's other main files need not be. It is
    /// what warnings call such a file.
    std::string_view supersedes_as;
    /// It gets the SQLite databases that have a name it claims, or that cannot be opened.
    bool is_database = false;
    /// Set for a format of supplements. They are read only when one of these is asked for.
    Parts supplements;
    /// It implements `cut`.
    bool can_be_cut = false;
  };

  explicit Importer(Traits traits) : traits_(traits) {}
  Importer(const Importer&) = delete;
  Importer& operator=(const Importer&) = delete;
  virtual ~Importer() = default;

  const Traits& traits() const { return traits_; }

  /// Whether the file is of this format. Several threads may call it at once, and `describe` too.
  virtual bool probe(const FileHead& head) const = 0;
  /// Bad events are counted in `warnings`, without the file's name. Throws Error.
  virtual void read(const Source& source, const ReadRequest& request, const ProfileSink& sink,
                    Warnings& warnings) const = 0;

  // The rest is for formats that need it.

  /// `cuts` are the numbers of the steps with which stretches are to begin, in order. Empty if the
  /// source can only be read whole. Throws Error.
  virtual std::optional<Cutting> cut(const Source& /*source*/,
                                     std::span<const StepId> /*cuts*/) const {
    return std::nullopt;
  }
  /// Whether files of this format have such a name.
  virtual bool claims_name(std::string_view /*file_name*/) const { return false; }
  /// Whether a file that is no source is part of a profile, and so must never be overwritten.
  virtual bool is_companion(const FileHead& /*head*/) const { return false; }
  /// Leaves out the entries that only repeat others.
  virtual void narrow(Folder& /*folder*/, Warnings& /*warnings*/) const {}
  /// Fills in what can be known before reading. It is shown the sources of every format, since a
  /// profiler's folders can hold several.
  virtual void describe(Source& /*source*/) const {}
  /// Keeps those of its own sources that are of one run. Throws Error if there is no such run.
  virtual void choose(std::vector<Source>& /*sources*/, const RunChoice& /*choice*/,
                      Warnings& /*warnings*/) const {}

 private:
  Traits traits_;
};

}  // namespace stepwatch

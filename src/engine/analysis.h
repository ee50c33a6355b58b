#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/spill_file.h"
#include "base/wire.h"
#include "engine/result.h"
#include "import/source_set.h"

/// The engine runs every command that reads profiles, on this machine or on many.
///
/// Such a command is an analysis in three steps. **Map** reduces one capture of one rank to a
/// digest, while the file is being read, on any thread of any machine. **Merge** puts digests
/// together, and gives the same bytes in any order and grouping. **Finish** sees all of them on one
/// machine, and makes the Result. So a job's events are never in memory at once, and where the work
/// runs cannot change what comes out.
///
/// A long recording is more than even its digests can hold. An analysis may take that in stretches
/// of steps (stretch_plan.h). Each stretch but the last is then mapped and reduced apart, on any
/// machine, and only what is left of it is joined to the analysis that finishes.
///
/// A Command (command.h) declares the options, and makes the analysis from a Request. The Runner
/// finds the files and takes the analysis through its steps. To spread the map step, a Coordinator
/// cuts the same work into messages, which Python's executors only have to move. Each worker makes
/// its own analysis from the same request, so an option reaches it with no code of its own.
namespace stepwatch::engine {

/// One run to read.
struct Input {
  std::vector<Path> paths;
  /// As `--run` gives it.
  std::string run;

  /// For a message about where it was looked for.
  std::string where() const;
};

/// All that the engine needs of an analysis. Derive from MapReduce, which keeps the digests.
class Analysis {
 public:
  Analysis(std::vector<Input> inputs, ReadOptions reading)
      : inputs_(std::move(inputs)), reading_(std::move(reading)) {}
  Analysis(const Analysis&) = delete;
  Analysis& operator=(const Analysis&) = delete;
  virtual ~Analysis() = default;

  /// They are read one after another.
  const std::vector<Input>& inputs() const { return inputs_; }
  const ReadOptions& reading() const { return reading_; }

  /// Throws UsageError for what can be refused before reading. Only the client calls it, so it may
  /// look at files. By default it checks the Presentation.
  virtual void check(const Request& request) const;
  /// Leaves the sources that are to be read. By default, those of the run that was asked for.
  virtual void choose(std::vector<Source>& sources, const Input& input, Warnings& warnings) const;

  /// Says which input the calls that follow are for.
  virtual void turn_to(std::size_t /*input*/) {}
  /// Empty if that input has to be read whole.
  virtual std::optional<Stretching> stretching() const { return std::nullopt; }
  /// May be called on several threads at once.
  virtual std::unique_ptr<EventSink> map(Profile& profile, const Capture& capture,
                                         Warnings& warnings) = 0;
  /// At least the memory that the digests here will take to analyse. Any thread may ask.
  virtual std::uint64_t held_bytes() const = 0;
  /// All that has been mapped and merged here, for another instance's `merge`.
  virtual std::string encode() const = 0;
  /// False if the bytes are damaged.
  virtual bool merge(std::string_view encoded) = 0;
  /// Drops all that has been mapped and merged, since the files are to be read again.
  virtual void forget() = 0;
  /// Uses up the digests of one input. Returns the result after the last input, and null before.
  virtual std::unique_ptr<Result> finish(Inventory inventory, Warnings& warnings) = 0;

  // These two are for an analysis that may split its input.

  /// Uses up the digests of a stretch that is not the last, and returns what is left of them.
  virtual std::string finish_apart(Inventory inventory, Warnings& warnings) = 0;
  /// Takes that, from any instance, in the order of the stretches. False if the bytes are damaged.
  virtual bool join(std::string_view /*reduced*/) { return false; }

 private:
  std::vector<Input> inputs_;
  ReadOptions reading_;
};

[[noreturn]] void refuse_damaged_message();

template <class Digest>
struct Digested {
  Capture capture;
  Digest digest;
};

template <class Digest>
std::vector<Capture*> captures_of(std::vector<Digested<Digest>>& all) {
  std::vector<Capture*> captures;
  captures.reserve(all.size());
  for (Digested<Digest>& one : all) captures.push_back(&one.capture);
  return captures;
}

/// What a digest takes, in bytes.
struct Footprint {
  /// At least so much memory by the time that it has been analysed, even if it is spilled.
  std::uint64_t held = 0;
  /// And so much more, of which only the most counts where a rank has several digests.
  std::uint64_t held_by_rank = 0;
  /// What it takes while it is analysed, unless it is spilled.
  std::uint64_t spillable = 0;
};

/// The digests that come after so many bytes go to the disk.
constexpr std::uint64_t kMostUnspilled = std::uint64_t{128} << 20;

struct NoTotals {
  void merge(NoTotals /*other*/) {}
};

/// An analysis with a Digest for each capture. What need not be kept rank by rank can be moved into
/// Totals, which are merged at once and so take no more room as ranks are added. Both types must
/// be ones that wire.h can encode.
template <class Digest, class Totals = NoTotals>
class MapReduce : public Analysis {
 public:
  using Analysis::Analysis;

  struct Mapped {
    /// Its lists of captures have been moved here.
    Inventory inventory;
    std::vector<Digested<Digest>> captures;
    std::vector<Digested<Digest>> supplements;
    Totals totals;
    /// Null unless the digests were too large for memory.
    std::shared_ptr<SpillFile> disk;
  };

  std::unique_ptr<EventSink> map(Profile& profile, const Capture& capture,
                                 Warnings& warnings) final {
    return make_digest(profile, warnings,
                       [this, id = capture.id, rank = capture.rank](Digest digest) {
                         const Footprint footprint = make_room_for(digest);
                         const std::scoped_lock lock(mutex_);
                         if (rank) hold_for(*rank, footprint.held_by_rank);
                         if (rank) state_.totals.merge(take_totals(digest, *rank));
                         state_.digests.emplace(id, std::move(digest));
                       });
  }

  std::uint64_t held_bytes() const final { return held_bytes_; }

  std::string encode() const final { return wire::encode(state_, wire::Integers::kShort); }

  bool merge(std::string_view encoded) final {
    auto other = wire::decode<State>(encoded, wire::Integers::kShort);
    if (!other || !is_sound(other->totals)) return false;
    for (auto& [id, digest] : other->digests) {
      if (!is_sound(digest)) return false;
      make_room_for(digest);
    }
    state_.totals.merge(std::move(other->totals));
    state_.digests.merge(other->digests);
    return true;
  }

  void forget() final {
    state_ = {};
    held_bytes_ = spillable_bytes_ = 0;
    held_by_rank_.clear();
    disk_ = std::make_shared<SpillFile>();
  }

  std::unique_ptr<Result> finish(Inventory inventory, Warnings& warnings) final {
    return reduce(take_mapped(std::move(inventory)), warnings);
  }

  std::string finish_apart(Inventory inventory, Warnings& warnings) final {
    return reduce_apart(take_mapped(std::move(inventory)), warnings);
  }

 private:
  struct State {
    Totals totals;
    std::map<CaptureId, Digest> digests;
  };

  /// Returns the sink for the profile's events, or null if it has passed on the digest already.
  virtual std::unique_ptr<EventSink> make_digest(Profile& profile, Warnings& warnings,
                                                 ResultSink<Digest> on_digest) const = 0;
  /// As `finish`.
  virtual std::unique_ptr<Result> reduce(Mapped mapped, Warnings& warnings) = 0;
  /// As `finish_apart`.
  virtual std::string reduce_apart(Mapped&& /*mapped*/, Warnings& /*warnings*/) const {
    refuse_damaged_message();
  }

  /// Moves out of a digest what can be added up over ranks. A second call gives nothing.
  virtual Totals take_totals(Digest& /*digest*/, Rank /*rank*/) const { return {}; }
  // These two are for a digest that can be large.
  virtual Footprint footprint_of(const Digest& /*digest*/) const { return {}; }
  virtual void spill(Digest& /*digest*/, const std::shared_ptr<SpillFile>& /*disk*/) const {}
  // Whether what came from another machine keeps the rules that `reduce` relies on.
  virtual bool is_sound(const Digest& /*digest*/) const { return true; }
  virtual bool is_sound(const Totals& /*totals*/) const { return true; }

  Footprint make_room_for(Digest& digest) {
    const Footprint footprint = footprint_of(digest);
    held_bytes_ += footprint.held;
    spillable_bytes_ += footprint.spillable;
    if (spillable_bytes_ > kMostUnspilled) spill(digest, disk_);
    return footprint;
  }

  void hold_for(Rank rank, std::uint64_t bytes) {
    std::uint64_t& most = held_by_rank_[rank];
    if (bytes > most) held_bytes_ += bytes - std::exchange(most, bytes);
  }

  Mapped take_mapped(Inventory inventory) {
    Mapped mapped{.captures = with_digests(std::move(inventory.captures)),
                  .supplements = with_digests(std::move(inventory.supplements))};
    mapped.inventory = std::move(inventory);
    mapped.totals = std::move(state_.totals);
    if (spillable_bytes_ > kMostUnspilled) mapped.disk = disk_;
    forget();
    return mapped;
  }

  std::vector<Digested<Digest>> with_digests(std::vector<Capture> captures) {
    std::vector<Digested<Digest>> all;
    all.reserve(captures.size());
    for (Capture& capture : captures) {
      auto entry = state_.digests.extract(capture.id);
      if (entry.empty()) refuse_damaged_message();
      // A capture that names no rank has been given one only now.
      state_.totals.merge(take_totals(entry.mapped(), capture.rank.value_or(0)));
      all.push_back({std::move(capture), std::move(entry.mapped())});
    }
    return all;
  }

  std::mutex mutex_;
  State state_;
  std::map<Rank, std::uint64_t> held_by_rank_;
  std::atomic<std::uint64_t> held_bytes_ = 0;
  std::atomic<std::uint64_t> spillable_bytes_ = 0;
  std::shared_ptr<SpillFile> disk_ = std::make_shared<SpillFile>();
};

}  // namespace stepwatch::engine

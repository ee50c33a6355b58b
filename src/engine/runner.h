#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/command.h"
#include "import/stretch_plan.h"

namespace stepwatch::engine {

struct FileReport {
  /// As in Wave::File.
  std::uint64_t index = 0;
  FileOutcome outcome;
};

/// The map step: reads the files on `jobs` threads, and leaves their digests in the analysis.
std::vector<FileReport> map_wave(Analysis& analysis, const Wave& wave, unsigned jobs,
                                 const ProgressSink& on_progress);

/// All that is left of a stretch that is not the last.
struct ReducedStretch {
  EarlierStretches noted;
  /// From Analysis::finish_apart.
  std::string reduced;
};

/// Maps and reduces the files of a wave that has a `stretch`.
ReducedStretch reduce_stretch(Analysis& analysis, Wave wave, unsigned jobs);

/// Takes an analysis through its inputs. Whoever drives it finds the files and has them mapped:
///
///   while (const Input* input = runner.next_input()) {
///     runner.begin(sources found for the input);
///     for each runner.next_wave(): map it, and give the outcomes to runner.take()
///   }
///   return runner.take_result();
class Runner {
 public:
  /// Throws UsageError.
  Runner(const Command& command, const Request& request, Warnings& warnings);

  /// Finishes the input before. Null after the last.
  const Input* next_input();
  void begin(std::vector<Source> found);
  /// No files once all have been read.
  Wave next_wave();
  /// Throws Error if there is no such file.
  void take(FileReport report);
  /// In the place of the next waves: up to `count` stretches for `reduce_stretch`, if there are
  /// any that one machine can read. What comes of them must be joined in the same order.
  std::vector<Wave> hand_over(std::size_t count);
  void join(std::uint64_t stretch, ReducedStretch outcome);

  std::uintmax_t total_bytes() const { return plan_->total_bytes(); }
  Analysis& analysis() { return *analysis_; }
  std::unique_ptr<Result> take_result();

 private:
  Wave find_next_wave();

  std::unique_ptr<Analysis> analysis_;
  Warnings* warnings_;
  unsigned jobs_;
  std::size_t begun_ = 0;
  /// Of the input at hand.
  std::unique_ptr<StretchPlan> plan_;
  /// How many of its stretches have been begun, and how many joined.
  std::size_t opened_ = 0;
  std::size_t joined_ = 0;
  EarlierStretches earlier_;
  /// Of the stretch at hand; null between two.
  std::unique_ptr<SourceSet> sources_;
  std::vector<Path> files_;
  std::unique_ptr<Result> result_;
};

/// All of it on this machine.
std::unique_ptr<Result> run_locally(const Command& command, const Request& request,
                                    Warnings& warnings);

}  // namespace stepwatch::engine

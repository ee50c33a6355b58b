#pragma once

#include <memory>
#include <vector>

#include "engine/command.h"

namespace stepwatch::engine {

struct FileReport {
  /// As in Wave::File.
  std::uint64_t index = 0;
  FileOutcome outcome;
};

/// The map step: reads the files on `jobs` threads, and leaves their digests in the analysis.
std::vector<FileReport> map_wave(Analysis& analysis, const Wave& wave, unsigned jobs,
                                 const ProgressSink& on_progress);

/// Takes an analysis through its inputs. Whoever drives it finds the files and has them mapped:
///
///   while (const Input* input = runner.next_input()) {
///     runner.begin(sources found for the input);
///     for each runner.next_wave(): map it, and give the outcomes to runner.sources()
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
  SourceSet& sources() { return *sources_; }
  Analysis& analysis() { return *analysis_; }
  std::unique_ptr<Result> take_result();

 private:
  std::unique_ptr<Analysis> analysis_;
  Warnings* warnings_;
  std::size_t begun_ = 0;
  std::unique_ptr<SourceSet> sources_;
  std::vector<Path> files_;
  std::unique_ptr<Result> result_;
};

/// All of it on this machine.
std::unique_ptr<Result> run_locally(const Command& command, const Request& request,
                                    Warnings& warnings);

}  // namespace stepwatch::engine

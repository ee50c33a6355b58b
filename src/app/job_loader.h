#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "analysis/job/job.h"
#include "app/loader.h"
#include "app/options.h"

namespace stepwatch::app {

struct JobRequest {
  Filters filters;
  bool with_kernels_by_step = false;
  bool with_memory = false;
};

/// Files to digest, here or on another machine.
struct Order {
  struct File {
    /// Among the files of the job.
    std::uint64_t index = 0;
    Source source;
  };

  JobRequest request;
  Databases databases;
  std::vector<File> files;
};

/// The digests of some of a job's files. Shares merge to the same job in any order and grouping.
struct Share {
  struct File {
    std::uint64_t index = 0;
    FileOutcome outcome;
    /// One for each capture. Only those whose rank is not yet known still have their totals.
    std::vector<Digest> digests;
  };

  NameTotals totals;
  bool has_content = false;
  std::vector<File> files;

  void merge(Share other);
};

/// The map step.
Share digest_files(const Order& order, const ProgressSink& on_progress);

/// The reduce step. It says what to read, and makes a job of the shares that come back.
class JobLoader {
 public:
  /// `paths` are where the sources were looked for. Throws UsageError for a malformed filter.
  JobLoader(const std::vector<Path>& paths, std::vector<Source> sources, JobRequest request,
            Warnings& warnings);

  std::uintmax_t total_bytes() const { return loader_.total_bytes(); }
  /// Empty once all has been read. An order depends on the shares of those before it.
  std::optional<Order> next_order();
  void take(Share share);

  /// Matches the collectives. Throws Error if the files are of several runs or hold nothing that
  /// was asked for. Adds their paths to `inputs`.
  Job finish(std::vector<Path>& inputs);

 private:
  JobRequest request_;
  Selection steps_;
  std::string where_;
  Loader loader_;
  Warnings* warnings_;
  NameTotals totals_;
  bool has_content_ = false;
  /// By file.
  std::vector<std::vector<Digest>> digests_;
};

/// All of it on this machine.
Job load_job(const std::vector<Path>& paths, const JobRequest& request, std::vector<Path>& inputs,
             Warnings& warnings);

}  // namespace stepwatch::app

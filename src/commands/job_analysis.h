#pragma once

#include <memory>
#include <vector>

#include "analysis/summary/summary.h"
#include "commands/common.h"

namespace stepwatch::commands {

constexpr Option kDomain{.flags = "--domain",
                         .kind = Kind::kTexts,
                         .placeholder = "NAME",
                         .help = "Only ranges and marks of this domain"};
constexpr Option kName{.flags = "--name",
                       .kind = Kind::kTexts,
                       .placeholder = "REGEX",
                       .help = "Only names that contain a match"};
constexpr Option kStretch{
    .flags = "--stretch",
    .kind = Kind::kInteger,
    .placeholder = "N",
    .help = "Hold only N steps of a recording in memory at a time (default: chosen by its size)",
    .least = 32,
    .most = 1'000'000'000};

/// What `summary` and `compare` share: both reduce a run to a Job, and ask their questions of that.
class JobAnalysis : public engine::MapReduce<Digest, NameTotals> {
 public:
  /// What the digests have only on request.
  struct Extras {
    bool kernels_by_step = false;
    bool standings = false;
    /// It can take a long run in several stretches.
    bool stretches = false;
  };

  /// `steps` has one for each input.
  JobAnalysis(const Request& request, std::vector<Input> inputs, std::vector<Selection> steps,
              Extras extras);

  void turn_to(std::size_t input) final;
  std::optional<Stretching> stretching() const final;

 protected:
  const NameFilter& names() const { return names_; }
  const Selection& steps() const { return options_.steps; }

  /// Throws Error if the files are of several runs, or hold nothing that was asked for. Why a wait
  /// is unknown goes into `about_waits`.
  Job make_job(Mapped mapped, Warnings& warnings, Warnings& about_waits) const;

 private:
  std::unique_ptr<EventSink> make_digest(Profile& profile, Warnings& warnings,
                                         ResultSink<Digest> on_digest) const final;
  NameTotals take_totals(Digest& digest, Rank rank) const final;
  engine::Footprint footprint_of(const Digest& digest) const final;
  void spill(Digest& digest, const std::shared_ptr<SpillFile>& disk) const final;
  bool is_sound(const Digest& digest) const final;
  bool is_sound(const NameTotals& totals) const final;

  std::vector<Selection> steps_;
  /// For the input at hand.
  DigestOptions options_;
  NameFilter names_;
  bool may_split_;
  std::size_t steps_at_once_;
};

}  // namespace stepwatch::commands

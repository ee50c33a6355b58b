#include "sim/evaluation.h"

#include <algorithm>
#include <set>
#include <utility>

#include "analysis/findings/judge.h"
#include "analysis/job/waits.h"
#include "analysis/summary/summary.h"
#include "table/statistics.h"

namespace stepwatch::sim {

Digests digests_of(const Run& run, Warnings& warnings, Library library) {
  const DigestOptions options;
  Digests digests;
  const auto digest_profile = [&](Profile& profile) {
    return make_digest(profile, options, warnings, [&, origin = profile.origin](Digest digest) {
      digests.totals.merge(std::move(digest.totals));
      digests.captures.push_back({origin.rank.value_or(0), "simulated", origin,
                                  std::move(digest.name_table), std::move(digest.by_step)});
    });
  };
  push(run, kDigestParts, digest_profile, warnings, library);
  return digests;
}

Report summary_of(const Run& run, Library library) {
  Warnings warnings;
  auto [totals, captures] = digests_of(run, warnings, library);
  Job job = assemble_job(std::move(totals), std::move(captures), warnings);
  measure_waits(job, /*lacks_ranks=*/false, warnings);
  Verdict verdict = judge(job, /*with_pictures=*/run.ranks.size() <= 8);
  Report report = summarise(std::move(job), std::move(verdict), {});
  report.warnings = warnings.list();
  return report;
}

Score score(const Truth& truth, const Verdict& verdict) {
  Score score{.loss = static_cast<double>(truth.gain) / static_cast<double>(truth.step),
              .cannot_tell = verdict.cannot_tell()};
  std::set<Rank> accused;
  for (const Finding& finding : verdict.findings) {
    if (finding.kind == Finding::Kind::kSlowRank) accused.insert(finding.rank());
  }
  score.accuses_healthy_rank =
      truth.kind == "slow_rank" ? !std::ranges::includes(truth.ranks, accused) : !accused.empty();
  // No bound is planted, and a job has one or not by its layout.
  const auto fault = std::ranges::find(verdict.findings, false, &Finding::is_bound);
  if (fault == verdict.findings.end()) {
    score.is_right = truth.kind == "none";
    return score;
  }
  const Finding& first = *fault;
  bool has_subject = first.ranks == truth.ranks;
  if (first.kind == Finding::Kind::kSlowRank)
    has_subject = std::ranges::equal(accused, truth.ranks);
  // A pause that a host's lead swallows holds nobody up, and cannot be seen on the device.
  if (first.kind == Finding::Kind::kStall)
    has_subject = std::ranges::includes(truth.ranks, first.ranks);
  score.is_right = name_of(first.kind) == truth.kind && has_subject;
  if (!score.is_right) return score;
  std::vector<double> gains;
  for (std::size_t i = 0; i < truth.gains.size(); ++i) {
    if (std::ranges::binary_search(verdict.judged_steps,
                                   truth.first_step.value_or(1) + static_cast<StepId>(i)))
      gains.push_back(static_cast<double>(truth.gains[i]));
  }
  score.gain_error = static_cast<double>(first.gain.per_step.value_or(0)) / mean(gains) - 1;
  return score;
}

}  // namespace stepwatch::sim

#pragma once

#include "analysis/findings/finding.h"
#include "table/columns.h"

namespace stepwatch {

inline const std::string& range_name(const Culprit& culprit) { return culprit.range.name; }

/// The columns of the finding that `get` gives of a row.
constexpr auto finding_columns(auto get) {
  using enum Unit;
  const auto message = [](const Finding& one) { return put_in_words(one).claim; };
  const auto evidence = [](const Finding& one) { return put_in_words(one).evidence; };
  const auto advice = [](const Finding& one) { return put_in_words(one).advice; };
  const auto gain = [](const Finding& one) { return one.is_stop() ? nullptr : &one.gain; };
  return columns_of(
      get,
      column("kind", &Finding::kind,
             "`slow_rank`, `slow_stage`, `slow_link`, `imbalance`, `stall`, `periodic`, "
             "`slowdown`, `input_bound`, `host_bound`, `communication_bound`, `hang` or `crash`."),
      column("ranks", &Finding::ranks, "Those that it is about, and never those that only wait."),
      column("stage", &Finding::stage, "Their pipeline stage, from 0, if they share one."),
      column("group", unless_empty(&Finding::group),
             "The group of a slow link or a hang, as in `groups`."),
      column("host", unless_empty(&Finding::host), "Their host, if they share one."),
      columns_of(
          &Finding::culprit,
          column("range", range_name, "The range in which the time is lost, if one is known.")),
      column("cause", &Finding::cause,
             "`device`, `cpu_starved`, `input`, `gc`, `more_work` or `host_code`, if the input "
             "[shows which](verdict.md#why)."),
      column("steps", &Finding::steps, "The steps in which it shows."),
      columns_of(gain,
                 column("gain_ns_per_step", &Gain::per_step, kTimeDifference,
                        "What a step would be shorter by if it were mended; null in a capture "
                        "without steps."),
                 column("share_of_step", &Gain::share, kFraction, "The same as a part of a step."),
                 column("is_hidden", &Gain::is_hidden,
                        "Whether that gain comes only once the other findings are mended too.")),
      column("message", message, "The finding in a sentence or two."),
      column("evidence", evidence, "What backs it."), column("advice", advice, "What to do."));
}

}  // namespace stepwatch

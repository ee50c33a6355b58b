#include <fmt/chrono.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "analysis/watch/outlook.h"
#include "base/selection.h"
#include "base/text.h"
#include "base/units.h"
#include "output/text/document.h"
#include "table/statistics.h"

namespace stepwatch {
namespace {

constexpr std::size_t kLabelWidth = 11;
/// The excess that fills a rank's bar.
constexpr double kFullExcess = 0.25;

/// `height` runs from 0 to 1.
std::string_view bar_of(double height) {
  constexpr std::array kBars = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  if (std::isnan(height)) return "·";
  return kBars.at(static_cast<std::size_t>(std::lround(std::clamp(height, 0.0, 1.0) * 7)));
}

std::string labelled(std::string_view label, std::string_view rest, const Terminal& terminal) {
  return fmt::format(
      "{}{}\n", terminal.paint(fmt::format("{:{}}", label, kLabelWidth), Emphasis::kFaint), rest);
}

std::string describe_job(const Outlook& outlook) {
  if (outlook.phase == Outlook::Phase::kAwaited)
    return fmt::format("Waiting for a job to record into {}.", outlook.folder);
  const std::string ranks =
      std::cmp_less(outlook.ranks, outlook.world_size.value_or(0))
          ? fmt::format("{} of {} ranks", outlook.ranks, outlook.world_size.value_or(0))
          : counted(outlook.ranks, "rank");
  const std::string step =
      outlook.step ? fmt::format("step {}", *outlook.step) : "before the first step";
  if (outlook.phase == Outlook::Phase::kEnded)
    return fmt::format("{}: {}, ended {}{}", outlook.folder, ranks, outlook.step ? "in " : "",
                       step);
  const bool is_overdue =
      outlook.since_step > std::max<Nanos>(3'000'000'000, 2 * outlook.pace.step_time.value_or(0));
  return fmt::format("{}: {}, {}{}", outlook.folder, ranks, step,
                     is_overdue ? " for " + format_age(outlook.since_step) : "");
}

/// The scale is fixed, so that noise stays flat: the quicker steps are low, and half as much again
/// is full.
std::string draw_steps(const Pace& pace, const Terminal& terminal) {
  if (!pace.step_time) return "";
  const std::string time =
      fmt::format("{:9}", format_duration(static_cast<double>(*pace.step_time), 3));
  const std::size_t count =
      std::min(pace.lengths.size(), terminal.width - 1 - kLabelWidth - time.size());
  std::vector<double> sorted(pace.lengths.begin(), pace.lengths.end());
  std::ranges::sort(sorted);
  const double quick = quantile<double>(sorted, 0.1);
  std::string bars;
  for (std::size_t i = pace.lengths.size() - count; i < pace.lengths.size(); ++i)
    bars += bar_of(2 * (pace.lengths[i] / quick - 1));
  return labelled("Step time", time + bars, terminal);
}

/// Where the ranks outnumber the columns, each column shows the worst of several.
std::string draw_ranks(const Outlook& outlook, const Terminal& terminal) {
  const std::vector<RankLoad>& loads = outlook.pace.loads;
  if (loads.size() < 2) return "";
  std::set<Rank> named;
  for (const Finding& finding : outlook.raised)
    named.insert(finding.ranks.begin(), finding.ranks.end());
  const std::size_t room = terminal.width - 1 - kLabelWidth;
  const std::size_t together = (loads.size() + room - 1) / room;
  const std::size_t width = std::clamp<std::size_t>(room / loads.size(), 1, 4);
  std::string bars;
  std::string axis;
  for (std::size_t first = 0, column = 0; first < loads.size();
       first += together, column += width) {
    double excess = kUnknown;
    bool is_named = false;
    for (const RankLoad& load :
         std::span(loads).subspan(first, std::min(together, loads.size() - first))) {
      excess = std::fmax(excess, load.excess);
      is_named |= named.contains(load.rank);
    }
    std::string bar;
    for (std::size_t i = 0; i < std::max<std::size_t>(width - 1, 1); ++i)
      bar += bar_of(excess / kFullExcess);
    bars +=
        terminal.paint(bar, is_named ? Emphasis::kError : Emphasis::kNone) + (width > 1 ? " " : "");
    const std::string number = std::to_string(loads[first].rank);
    if ((width > 3 || first / together % 8 == 0) && (column == 0 || axis.size() < column) &&
        column + number.size() <= room)
      axis.append(column - axis.size(), ' ') += number;
  }
  return labelled("Extra work", bars, terminal) +
         labelled("Rank", terminal.paint(axis, Emphasis::kFaint), terminal);
}

std::string paragraph(std::string_view text, Emphasis emphasis, const Terminal& terminal) {
  // Erasing the rest of a line that is full would take its last letter.
  Terminal narrower = terminal;
  --narrower.width;
  TextDocument document(narrower);
  document.add_paragraph(text, emphasis);
  return document.take();
}

Emphasis emphasis_of(const Finding& finding) {
  return finding.is_stop() ? Emphasis::kError : Emphasis::kWarning;
}

std::size_t count_lines(std::string_view text) { return std::ranges::count(text, '\n'); }

}  // namespace

std::string render_outlook(const Outlook& outlook, const Terminal& terminal) {
  std::string view =
      terminal.paint(abbreviate(to_printable(describe_job(outlook)), terminal.width - 1),
                     Emphasis::kHeading) +
      '\n';
  if (outlook.phase == Outlook::Phase::kAwaited) return view;
  const auto add = [&](const std::string& lines) {
    const bool fits = count_lines(view) + count_lines(lines) + 2 <= terminal.height;
    if (fits) view += lines;
    return fits;
  };
  add(draw_steps(outlook.pace, terminal));
  add(draw_ranks(outlook, terminal));
  std::size_t shown = 0;
  for (const Finding& finding : outlook.raised) {
    if (!add(paragraph(put_in_words(finding).claim, emphasis_of(finding), terminal))) break;
    ++shown;
  }
  if (shown < outlook.raised.size())
    return view + fmt::format("And {}.\n", counted(outlook.raised.size() - shown, "more alert"));
  if (!outlook.pace.doubt.empty()) {
    add(paragraph(outlook.pace.doubt, Emphasis::kFaint, terminal));
  } else if (shown == 0) {
    add("No alerts.\n");
  }
  return view;
}

std::string render_alert(const Alert& alert, const Terminal& terminal) {
  const Finding& finding = alert.finding;
  const std::string when = fmt::format("{:%F %T}{}", fmt::localtime(alert.time / 1'000'000'000),
                                       alert.step ? fmt::format(", step {}", *alert.step) : "");
  const Statement words = put_in_words(finding);
  const std::string text =
      alert.state == Alert::State::kCleared
          ? fmt::format("{}: cleared {}{}.", when, name_of(finding.kind),
                        finding.ranks.empty() ? "" : " of " + numbered("rank", finding.ranks))
          : fmt::format("{}: raised {}. {}{}{} {}", when, name_of(finding.kind), words.claim,
                        words.evidence.empty() ? "" : " ", words.evidence, words.advice);
  return terminal.is_interactive ? paragraph(text, Emphasis::kNone, terminal) + '\n'
                                 : to_printable(text) + '\n';
}

}  // namespace stepwatch

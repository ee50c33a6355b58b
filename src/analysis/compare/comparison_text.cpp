#include "analysis/compare/comparison_text.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <functional>
#include <tuple>
#include <utility>

#include "analysis/kernels/operator_rows.h"
#include "base/selection.h"
#include "base/sort_rows.h"
#include "base/text.h"
#include "base/units.h"
#include "output/text/document.h"

namespace stepwatch {
namespace {

std::string duration(std::optional<Nanos> time) {
  return format_duration(static_cast<double>(time.value_or(0)));
}

std::string percent(const Change& change) {
  const auto fraction = change.fraction();
  return fraction ? fmt::format("{:+.1f}%", 100 * *fraction) : "";
}

std::string headline(const Comparison& comparison) {
  const Change& step = comparison.step;
  const std::string_view subject = comparison.after.steps.empty() ? "The profile" : "A step";
  const std::string noise =
      step.noise ? fmt::format("noise {}", duration(step.noise)) : "noise unknown";
  const std::string figures =
      fmt::format("from {} to {} ({}{}{})", duration(step.before), duration(step.after),
                  percent(step), step.fraction() ? ", " : "", noise);
  if (step.status == Change::Status::kUnchanged)
    return fmt::format("{} takes as long as before: {}.", subject, figures);
  return fmt::format("{} {} {}.", subject, name_of(step.status), figures);
}

std::string describe_run(std::string_view role, const ComparedRun& run) {
  std::string steps = "no steps";
  if (!run.steps.empty())
    steps = fmt::format("{} ({})", counted(run.steps.size(), "step"), format_ids(run.steps));
  if (!run.skipped_steps.empty())
    steps += fmt::format(", leaving out {} as warm-up or incomplete",
                         numbered("step", run.skipped_steps));
  return fmt::format("{} is {}{}: {}, {}.", role, run.source,
                     run.run ? ", run " + run.run->display() : "", counted(run.ranks, "rank"),
                     steps);
}

struct Line {
  std::string name;
  std::string_view clock;
  Change change;
};

Grid grid_of(const char* noun, const std::vector<Line>& lines) {
  const auto known = [](std::optional<Nanos> time) { return time ? duration_cell(*time) : ""; };
  Grid grid({{noun},
             {"on", 1, true},
             {"status", 4, true},
             {"base", 3},
             {"new", 3},
             {"change"},
             {"%", 2},
             {"noise", 5}});
  for (const auto& [name, clock, change] : lines) {
    grid.add_row({name, std::string(clock),
                  change.is_waiting ? "waiting" : std::string(name_of(change.status)),
                  known(change.before), known(change.after),
                  (change.difference() > 0 ? "+" : "") + known(change.difference()),
                  percent(change), known(change.noise)});
  }
  return grid;
}

void add_changes(TextDocument& document, std::string_view title, const char* noun,
                 std::vector<Line> lines, std::size_t top) {
  if (lines.empty()) return;
  std::erase_if(lines,
                [](const Line& line) { return line.change.status == Change::Status::kUnchanged; });
  if (lines.empty()) {
    document.add_blank_line();
    document.add_paragraph(fmt::format("No {} changed beyond the noise.", noun));
    return;
  }
  sort_rows(lines, std::greater{}, [](const Line& line) { return line.change.prominence(); });
  const std::string which =
      lines.size() > top ? fmt::format("the {} largest of {} changes, ", top, lines.size()) : "";
  lines.resize(std::min(top, lines.size()));
  document.add_section(title, which + "per step and rank", grid_of(noun, lines));
}

}  // namespace

std::vector<Statement> put_in_words(const Comparison& comparison) {
  std::vector<Statement> statements = {{headline(comparison)}};
  if (const auto limit = comparison.limit) {
    statements.front().evidence =
        fmt::format("The check against a limit of {:g}% {}.", 100 * *limit,
                    comparison.is_regression ? "fails" : "passes");
  }
  // An average over many ranks hides a single slow one.
  std::array runs = {std::tuple(&comparison.after, &comparison.before, "the new run"),
                     std::tuple(&comparison.before, &comparison.after, "the base run")};
  // What explains the change comes first.
  if (comparison.step.status == Change::Status::kShrank) std::ranges::reverse(runs);
  for (const auto& [run, other, role] : runs) {
    const std::vector<Finding>& findings = run->verdict.findings;
    const auto is_news = [&others = other->verdict.findings](const Finding& one) {
      return std::ranges::none_of(others, [&](const Finding& known) {
        return known.kind == one.kind && known.ranks == one.ranks &&
               known.gain.share > one.gain.share / 2;
      });
    };
    const auto news = std::ranges::find_if(findings, is_news);
    const bool is_new_run = run == &comparison.after;
    if (findings.empty() || (news == findings.end() && !is_new_run)) continue;
    const Statement words = news == findings.end() || news == findings.begin()
                                ? put_in_words(run->verdict, 1).front()
                                : put_in_words(*news);
    statements.push_back(
        {fmt::format("In {}: {}", news == findings.end() ? "both runs" : role, words.claim), "",
         is_new_run ? words.advice : ""});
  }
  return statements;
}

std::string render_comparison(const Comparison& comparison, const Terminal& terminal,
                              std::size_t top) {
  TextDocument document(terminal);
  Emphasis emphasis = Emphasis::kHeading;
  for (const auto& [claim, check, advice] : put_in_words(comparison)) {
    document.add_paragraph(claim, std::exchange(emphasis, Emphasis::kNone));
    if (!check.empty())
      document.add_paragraph(check, comparison.is_regression ? Emphasis::kError : Emphasis::kNone);
    if (!advice.empty()) document.add_paragraph(advice);
  }
  document.add_blank_line();
  document.add_paragraph(describe_run("The base run", comparison.before));
  document.add_paragraph(describe_run("The new run", comparison.after));

  std::vector<Line> ranges;
  for (const auto& [name, host, device] : comparison.ranges) {
    ranges.push_back({name.display(), "host", host});
    if (device) ranges.push_back({name.display(), "device", *device});
  }
  std::vector<Line> kernels;
  for (const auto& [name, device] : comparison.kernels) kernels.push_back({name, "", device});
  std::vector<Line> operators;
  for (const auto& [name, shapes, device] : comparison.operators)
    operators.push_back({display_operator(name, shapes), "", device});
  std::vector<Line> parts;
  for (const auto& [part, time] : comparison.parts) {
    parts.push_back({std::string(part), "", time});
    std::ranges::replace(parts.back().name, '_', ' ');
  }
  if (!parts.empty()) document.add_section("Parts", "per step and rank", grid_of("part", parts));
  add_changes(document, "Ranges", "range", std::move(ranges), top);
  add_changes(document, "Operators", "operator", std::move(operators), top);
  add_changes(document, "Kernels", "kernel", std::move(kernels), top);
  return document.take();
}

}  // namespace stepwatch

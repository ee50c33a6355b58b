#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "analysis/watch/outlook.h"
#include "base/selection.h"
#include "base/text.h"

namespace stepwatch {
namespace {

constexpr std::size_t kMostAlertSeries = 12;

std::string metric_label(std::string_view name, std::string_view value) {
  constexpr std::size_t kLongestValue = 200;
  std::string text = fmt::format("{}=\"", name);
  // That leaves no line break, and nothing that would steer the terminal of who reads an alert.
  for (const char letter : abbreviate(to_printable(value), kLongestValue)) {
    if (letter == '"' || letter == '\\') text += '\\';
    text += letter;
  }
  return text + '"';
}

std::string labels_of(const Finding& finding) {
  return fmt::format(",{},{},{},{},{}", metric_label("kind", name_of(finding.kind)),
                     metric_label("ranks", format_ids(finding.ranks)),
                     metric_label("host", finding.host),
                     metric_label("range", finding.culprit ? finding.culprit->range.name : ""),
                     metric_label("cause", finding.cause ? name_of(*finding.cause) : ""));
}

class Exposition {
 public:
  explicit Exposition(std::string_view folder) : folder_(metric_label("folder", folder)) {}

  void begin(std::string_view name, std::string_view help) {
    name_ = name;
    text_ += fmt::format("{0}{1} {2}\n# TYPE stepwatch_{1} {3}\n", kStartOfMetrics, name, help,
                         name.ends_with("_total") ? "counter" : "gauge");
  }
  void add(auto value, std::string_view labels = {}) {
    text_ += fmt::format("stepwatch_{}{{{}{}}} {}\n", name_, folder_, labels, value);
  }
  /// What is unknown has no series.
  template <class Number>
  void gauge(std::string_view name, std::string_view help, std::optional<Number> value) {
    begin(name, help);
    if (value) add(*value);
  }

  std::string take() { return std::move(text_); }

 private:
  std::string folder_;
  std::string_view name_;
  std::string text_;
};

std::optional<double> in_seconds(std::optional<Nanos> time) {
  return time ? std::optional(static_cast<double>(*time) / 1e9) : std::nullopt;
}

}  // namespace

std::string render_metrics(const Outlook& outlook) {
  const bool is_running = outlook.phase == Outlook::Phase::kRunning;
  Exposition metrics(outlook.folder);
  metrics.gauge("updated_timestamp_seconds", "When this was written.", in_seconds(outlook.time));
  metrics.gauge("job_running", "1 while a process of the job lives.",
                std::optional(is_running ? 1 : 0));
  metrics.gauge("ranks", "The ranks that have a recording.", std::optional(outlook.ranks));
  metrics.gauge("step", "The step of the rank that is furthest behind.", outlook.step);
  metrics.gauge("step_duration_seconds", "The median length of the latest ten steps.",
                in_seconds(outlook.pace.step_time));
  metrics.gauge("step_age_seconds", "The time since any rank began or ended a step.",
                in_seconds(is_running ? std::optional(outlook.since_step) : std::nullopt));

  const auto add_by_kind = [&](auto count) {
    for (int number = 0; number <= static_cast<int>(Finding::Kind::kCrash); ++number) {
      const auto kind = static_cast<Finding::Kind>(number);
      metrics.add(count(kind), "," + metric_label("kind", name_of(kind)));
    }
  };
  metrics.begin("alerts", "How many alerts of a kind are raised.");
  add_by_kind([&](auto kind) { return std::ranges::count(outlook.raised, kind, &Finding::kind); });
  metrics.begin("alerts_raised_total",
                "How many alerts of a kind have been raised, including in earlier attempts.");
  add_by_kind([&](auto kind) {
    return outlook.ever_raised.contains(kind) ? outlook.ever_raised.at(kind) : 0;
  });

  // Labels that had to be cut can be the same, and the collector refuses a series that repeats.
  std::map<std::string, const Finding*> worst;
  for (const Finding& finding : outlook.raised) {
    if (worst.size() < kMostAlertSeries) worst.try_emplace(labels_of(finding), &finding);
  }
  metrics.begin("alert", "1 for each of the worst alerts that are raised.");
  for (const auto& [labels, finding] : worst) metrics.add(1, labels);
  metrics.begin("alert_cost_ratio",
                "The share of a step that fixing the alert's cause would save.");
  for (const auto& [labels, finding] : worst) {
    if (!finding->is_stop()) metrics.add(finding->gain.share, labels);
  }
  return metrics.take();
}

}  // namespace stepwatch

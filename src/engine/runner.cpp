#include "engine/runner.h"

#include <algorithm>
#include <cassert>
#include <iterator>
#include <optional>

#include "base/parallel.h"
#include "engine/memory_forecast.h"
#include "import/discover.h"
#include "output/console.h"

namespace stepwatch::engine {
namespace {

ReducedStretch finish_apart(Analysis& analysis, SourceSet& sources, StretchNumber number) {
  ReducedStretch outcome;
  Inventory inventory = sources.finish_stretch(outcome.noted);
  inventory.stretch = number;
  outcome.reduced = analysis.finish_apart(std::move(inventory), outcome.noted.warnings);
  return outcome;
}

}  // namespace

std::vector<FileReport> map_wave(Analysis& analysis, const Wave& wave, unsigned jobs,
                                 const ProgressSink& on_progress) {
  std::vector<FileReport> reports(wave.files.size());
  analysis.turn_to(wave.input);
  const ReadOptions& options = analysis.reading();
  MemoryForecast forecast(wave, options, analysis.held_bytes());
  parallel_for(wave.files.size(), jobs, [&](std::size_t i) {
    const Wave::File& file = wave.files[i];
    if (wave.cuts) {
      reports[i] = {file.index, cut_file(importer_of(file.source), file.source, *wave.cuts)};
      return;
    }
    const auto map = [&](Profile& profile, Capture capture, Warnings& warnings) {
      capture.id.first = file.index;
      return analysis.map(profile, capture, warnings);
    };
    reports[i] = {file.index, read_file(importer_of(file.source), file.source, options,
                                        wave.superseding, on_progress, map)};
    forecast.note(file.source.size, analysis.held_bytes());
  });
  return reports;
}

ReducedStretch reduce_stretch(Analysis& analysis, Wave wave, unsigned jobs) {
  std::vector<Source> files;
  for (Wave::File& file : wave.files) files.push_back(std::move(file.source));
  SourceSet sources(std::move(files), {}, analysis.reading());
  analysis.turn_to(wave.input);
  for (Wave next; !(next = sources.next_wave()).files.empty();) {
    next.input = wave.input;
    if (next.starts_over) analysis.forget();
    for (auto& [index, outcome] : map_wave(analysis, next, jobs, [](std::uintmax_t) {}))
      sources.take(index, std::move(outcome));
  }
  return finish_apart(analysis, sources, wave.stretch.value_or(StretchNumber()));
}

Runner::Runner(const Command& command, const Request& request, Warnings& warnings)
    : analysis_(command.make_analysis(request)),
      warnings_(&warnings),
      jobs_(static_cast<unsigned>(request.integer(kJobs))) {
  analysis_->check(request);
}

const Input* Runner::next_input() {
  if (sources_ != nullptr) {
    Inventory inventory = std::exchange(sources_, nullptr)->finish(*warnings_, earlier_);
    inventory.stretch = {joined_, plan_->count()};
    std::ranges::copy(std::exchange(plan_, nullptr)->files(), std::back_inserter(files_));
    std::ranges::copy(inventory.files, std::back_inserter(files_));
    const ThreadBudget threads(jobs_);
    result_ = analysis_->finish(std::move(inventory), *warnings_);
  }
  return begun_ < analysis_->inputs().size() ? &analysis_->inputs()[begun_] : nullptr;
}

void Runner::begin(std::vector<Source> found) {
  const Input& input = analysis_->inputs().at(begun_++);
  analysis_->turn_to(begun_ - 1);
  analysis_->choose(found, input, *warnings_);
  plan_ = std::make_unique<StretchPlan>(std::move(found), analysis_->reading(),
                                        analysis_->stretching());
  opened_ = joined_ = 0;
  earlier_ = {};
}

Wave Runner::next_wave() {
  Wave wave = find_next_wave();
  wave.input = static_cast<std::uint32_t>(begun_ - 1);
  if (wave.starts_over) analysis_->forget();
  return wave;
}

Wave Runner::find_next_wave() {
  if (Wave wave = plan_->next_wave(); !wave.files.empty()) return wave;
  for (;;) {
    if (sources_ == nullptr) {
      if (joined_ != opened_) refuse_damaged_message();
      sources_ = std::make_unique<SourceSet>(plan_->take_sources(opened_++),
                                             analysis_->inputs()[begun_ - 1].where(),
                                             analysis_->reading());
    }
    if (Wave wave = sources_->next_wave(); !wave.files.empty() || opened_ == plan_->count())
      return wave;
    join(joined_,
         finish_apart(*analysis_, *std::exchange(sources_, nullptr), {joined_, plan_->count()}));
  }
}

void Runner::take(FileReport report) {
  if (sources_ != nullptr) return sources_->take(report.index, std::move(report.outcome));
  plan_->take(report.index, std::move(report.outcome.cutting));
}

std::vector<Wave> Runner::hand_over(std::size_t count) {
  std::vector<Wave> waves;
  if (sources_ != nullptr || !plan_->is_in_one_place() || !plan_->is_made()) return waves;
  for (; waves.size() < count && opened_ + 1 < plan_->count(); ++opened_) {
    Wave& wave = waves.emplace_back(Wave{.input = static_cast<std::uint32_t>(begun_ - 1),
                                         .stretch = StretchNumber{opened_, plan_->count()}});
    for (Source& source : plan_->take_sources(opened_))
      wave.files.push_back({wave.files.size(), std::move(source)});
  }
  return waves;
}

void Runner::join(std::uint64_t stretch, ReducedStretch outcome) {
  if (stretch != joined_ || stretch >= opened_ || !analysis_->join(outcome.reduced))
    refuse_damaged_message();
  ++joined_;
  earlier_.merge(std::move(outcome.noted));
}

std::unique_ptr<Result> Runner::take_result() {
  assert(result_ != nullptr);
  result_->set_inputs(std::move(files_));
  return std::move(result_);
}

std::unique_ptr<Result> run_locally(const Command& command, const Request& request,
                                    Warnings& warnings) {
  Runner runner(command, request, warnings);
  const auto jobs = static_cast<unsigned>(request.integer(kJobs));
  const ThreadBudget threads(jobs);
  while (const Input* input = runner.next_input()) {
    runner.begin(discover(input->paths, warnings));
    std::optional<ProgressBar> progress;
    for (Wave wave; !(wave = runner.next_wave()).files.empty();) {
      ProgressBar& bar =
          progress && !wave.starts_over ? *progress : progress.emplace(runner.total_bytes());
      const auto advance = [&](std::uintmax_t bytes) { bar.advance(bytes); };
      for (FileReport& report : map_wave(runner.analysis(), wave, jobs, advance))
        runner.take(std::move(report));
    }
  }
  return runner.take_result();
}

}  // namespace stepwatch::engine

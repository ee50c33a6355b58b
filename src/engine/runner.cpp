#include "engine/runner.h"

#include <algorithm>
#include <cassert>
#include <iterator>
#include <optional>

#include "base/parallel.h"
#include "import/discover.h"
#include "output/console.h"

namespace stepwatch::engine {

std::vector<FileReport> map_wave(Analysis& analysis, const Wave& wave, unsigned jobs,
                                 const ProgressSink& on_progress) {
  std::vector<FileReport> reports(wave.files.size());
  analysis.turn_to(wave.input);
  parallel_for(wave.files.size(), jobs, [&](std::size_t i) {
    const Wave::File& file = wave.files[i];
    const auto map = [&](Profile& profile, Capture capture, Warnings& warnings) {
      capture.id.first = file.index;
      return analysis.map(profile, capture, warnings);
    };
    reports[i] = {file.index, read_file(importer_of(file.source), file.source, analysis.reading(),
                                        wave.superseding, on_progress, map)};
  });
  return reports;
}

Runner::Runner(const Command& command, const Request& request, Warnings& warnings)
    : analysis_(command.make_analysis(request)), warnings_(&warnings) {
  analysis_->check(request);
}

const Input* Runner::next_input() {
  if (sources_ != nullptr) {
    Inventory inventory = std::exchange(sources_, nullptr)->finish(*warnings_);
    std::ranges::copy(inventory.files, std::back_inserter(files_));
    result_ = analysis_->finish(std::move(inventory), *warnings_);
  }
  return begun_ < analysis_->inputs().size() ? &analysis_->inputs()[begun_] : nullptr;
}

void Runner::begin(std::vector<Source> found) {
  const Input& input = analysis_->inputs().at(begun_++);
  analysis_->turn_to(begun_ - 1);
  analysis_->choose(found, input, *warnings_);
  sources_ = std::make_unique<SourceSet>(std::move(found), input.where(), analysis_->reading());
}

Wave Runner::next_wave() {
  Wave wave = sources_->next_wave();
  wave.input = static_cast<std::uint32_t>(begun_ - 1);
  if (wave.starts_over) analysis_->forget();
  return wave;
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
  while (const Input* input = runner.next_input()) {
    runner.begin(discover(input->paths, warnings));
    SourceSet& sources = runner.sources();
    std::optional<ProgressBar> progress;
    for (Wave wave; !(wave = runner.next_wave()).files.empty();) {
      ProgressBar& bar =
          progress && !wave.starts_over ? *progress : progress.emplace(sources.total_bytes());
      const auto advance = [&](std::uintmax_t bytes) { bar.advance(bytes); };
      for (auto& [index, outcome] : map_wave(runner.analysis(), wave, jobs, advance))
        sources.take(index, std::move(outcome));
    }
  }
  return runner.take_result();
}

}  // namespace stepwatch::engine

#include "app/loader.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/parallel.h"
#include "import/discover.h"
#include "output/console.h"

namespace stepwatch::app {

std::string describe(const std::vector<Path>& paths) {
  const std::string first = paths.front().string();
  return paths.size() == 1 ? first : fmt::format("{} and {} more", first, paths.size() - 1);
}

LoadOptions reading_options(const Filters& filters, bool with_memory) {
  LoadOptions options{.parts = {Part::kAnnotations, Part::kActivity},
                      .as_range = Patterns(filters.as_range),
                      .ranks = Selection::parse(filters.ranks),
                      .jobs = filters.jobs};
  if (with_memory) options.parts.add({Part::kMemory});
  return options;
}

Error nothing_to_show(const std::string& where) {
  return {where,
          "there are no steps, ranges or kernels; --as-range REGEX counts operators as ranges"};
}

void check_steps(const Selection& selection, const std::vector<StepId>& selected,
                 std::span<Capture* const> captures, const std::string& where, Warnings& warnings) {
  if (selection.is_everything()) return;
  std::optional<Interval> known;
  for (const Capture* capture : captures) {
    if (const auto steps = capture->steps) known = hull(known, *steps);
  }
  if (!known) throw Error(where, "there are no steps to select from");
  if (selected.empty()) {
    throw Error(
        where,
        fmt::format("none of the steps asked for is there and finished; they run from {} to {}",
                    known->start, known->end));
  }
  if (const std::string absent = selection.absent_from(selected); !absent.empty()) {
    warnings.add(Problem::kNothingSelected, "step " + absent);
  }
}

Loader::Loader(std::vector<Source> sources, std::string where, LoadOptions options,
               Warnings& warnings)
    : where_(std::move(where)), options_(std::move(options)), warnings_(&warnings) {
  for (Source& source : sources) files_.push_back({.source = std::move(source)});
}

std::uintmax_t Loader::total_bytes() const {
  std::uintmax_t total = 0;
  for (const File& file : files_) total += file.source.size;
  return total;
}

void Loader::read_all(const Consumer& consume) {
  ProgressBar progress(total_bytes());
  for (std::vector<std::size_t> wave; !(wave = next_wave()).empty();) {
    parallel_for(wave.size(), options_.jobs, [&](std::size_t i) {
      const auto advance = [&](std::uintmax_t bytes) { progress.advance(bytes); };
      take(wave[i], read_file(source(wave[i]), options_, databases_, advance,
                              std::bind_front(consume, wave[i])));
    });
  }
}

std::vector<std::size_t> Loader::next_wave() {
  const int number = waves_++;
  std::vector<std::size_t> wave;
  for (std::size_t i = 0; i < files_.size() && number < 2; ++i) {
    const auto& [source, outcome] = files_[i];
    if ((source.container == Container::kDatabase) == (number == 0)) wave.push_back(i);
    for (const Capture& capture : outcome.captures) {
      if (capture.rank) databases_.of_rank.emplace(*capture.rank, source.path);
      databases_.folders.insert(source.capture_folder);
    }
  }
  return wave.empty() && number == 0 ? next_wave() : wave;
}

void Loader::take(std::size_t file, FileOutcome outcome) {
  for (Capture& capture : outcome.captures) capture.source = &source(file);
  files_[file].outcome = std::move(outcome);
}

void Loader::finish() {
  std::vector<Capture*> captures;
  std::set<Rank> unread;
  for (auto& [source, outcome] : files_) {
    warnings_->merge(outcome.warnings);
    unread.merge(outcome.unread_ranks);
    for (Capture& capture : outcome.captures) captures.push_back(&capture);
  }
  number_unranked(captures, unread, *warnings_);

  std::vector<Rank> present(unread.begin(), unread.end());
  bool any_selected = false;
  for (const Capture* capture : captures) {
    present.push_back(capture->rank.value_or(0));
    any_selected |= options_.ranks.contains(capture->rank);
  }
  left_ranks_out_ = warnings_->lost_input() || std::ranges::any_of(present, [&](Rank rank) {
                      return !options_.ranks.contains(rank);
                    });
  if (!any_selected) {
    if (warnings_->lost_input()) throw Error(where_, "no profile could be read");
    if (present.empty()) {
      throw Error(
          where_,
          "no profile found (a recording with events in it, an Ascend database, or a Kineto or "
          "Ascend trace)");
    }
    throw Error(where_,
                fmt::format("none of the ranks asked for is there, only {}", format_ids(present)));
  }
  if (const std::string absent = options_.ranks.absent_from(present); !absent.empty()) {
    warnings_->add(Problem::kNothingSelected, "rank " + absent);
  }
  for (const std::string& expression : options_.as_range.expressions()) {
    const auto has_match = [&](const File& file) {
      return file.outcome.matched.contains(expression);
    };
    if (std::ranges::none_of(files_, has_match)) {
      warnings_->add(Problem::kNothingSelected,
                     "operators like " + expression + ", for --as-range");
    }
  }
}

std::vector<Path> Loader::inputs() const {
  std::vector<Path> paths;
  for (const File& file : files_) {
    if (file.outcome.is_profile && file.source.size > 0)
      paths.push_back(std::filesystem::absolute(file.source.path));
  }
  return paths;
}

}  // namespace stepwatch::app

#include "commands/common.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>

#include "base/units.h"
#include "import/discover.h"
#include "import/recording/importer.h"

namespace stepwatch::commands {

std::vector<Input> single_input(const Request& request) {
  return {{request.paths(kPaths), request.text(kRun)}};
}

ReadOptions read_options(const Request& request, Parts parts) {
  return {.parts = parts,
          .choices = {Patterns(request.texts(kAsRange)), Patterns(request.texts(kStepRange)),
                      Patterns(request.texts(kCommunication))},
          .ranks = Selection::parse(request.text(kRanks)),
          .places_captures = true};
}

std::optional<Nanos> read_duration(const Request& request, const Option& option, Nanos least) {
  constexpr Nanos kYear = Nanos{365} * 24 * 3600 * 1'000'000'000;
  if (!request.has(option)) return std::nullopt;
  if (const auto time = parse_duration(request.text(option)); time >= least)
    return std::min(time.value_or(0), kYear);
  throw UsageError(fmt::format("{} takes a time such as 30s or 5m, not '{}'", option.long_flag(),
                               request.text(option)));
}

void keep_recordings(std::vector<Source>& sources, const Input& input, bool keeps_silent,
                     Warnings& warnings) {
  choose_run(sources, {input.run, keeps_silent}, warnings);
  const bool has_profiles = std::erase_if(sources, std::not_fn(recording::is_recording)) > 0;
  if (!sources.empty()) return;
  if (warnings.lost_input()) throw Error(input.where(), "no recording could be read");
  throw Error(input.where(),
              has_profiles ? "no recording found; for other profiles, use `stepwatch summary`"
                           : "no recording found; a process makes one at its first annotation");
}

Error nothing_to_show(const std::string& where) {
  return {where,
          "there are no steps, ranges or kernels; --as-range REGEX counts operators as ranges"};
}

void warn_of_absent_steps(const Selection& selection, std::vector<StepId> selected,
                          Warnings& warnings) {
  if (const std::string absent = selection.absent_from(std::move(selected)); !absent.empty())
    warnings.add(Problem::kNothingSelected, "step " + absent);
}

void check_steps(const Selection& selection, const std::set<StepId>& selected,
                 std::span<Capture* const> captures, const std::string& where, Warnings& warnings) {
  if (selection.is_everything()) return;
  std::optional<Interval> known;
  for (const Capture* capture : captures) {
    if (const auto steps = capture->steps) known = hull(known, *steps);
  }
  if (!known) throw Error(where, "there are no steps to select from");
  if (selected.empty()) {
    throw Error(where, fmt::format("the input has no finished step among those that you asked for; "
                                   "its steps run from {} to {}",
                                   known->start, known->end));
  }
  warn_of_absent_steps(selection, {selected.begin(), selected.end()}, warnings);
}

}  // namespace stepwatch::commands

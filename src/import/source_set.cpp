#include "import/source_set.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include "base/sort_rows.h"
#include "import/placement.h"

namespace stepwatch {
namespace {

std::string list_formats(Importers importers) {
  std::vector<std::string_view> formats;
  for (const Importer* importer : importers) {
    if (!importer->traits().description.empty()) formats.push_back(importer->traits().description);
  }
  if (formats.size() < 2) return fmt::format("{}", fmt::join(formats, ""));
  return fmt::format("{}, or {}", fmt::join(formats.begin(), formats.end() - 1, ", "),
                     formats.back());
}

}  // namespace

void EarlierStretches::merge(EarlierStretches other) {
  warnings.merge(other.warnings);
  matched.merge(other.matched);
  ranks.merge(other.ranks);
}

SourceSet::SourceSet(std::vector<Source> sources, std::string where, ReadOptions options,
                     Importers importers)
    : sources_(std::make_shared<std::vector<Source>>(std::move(sources))),
      where_(std::move(where)),
      options_(std::move(options)),
      importers_(importers) {
  schedule();
}

void SourceSet::schedule() {
  const std::vector<FileOutcome> earlier =
      std::exchange(outcomes_, std::vector<FileOutcome>(sources_->size()));
  waves_.resize(2);
  for (std::size_t i = 0; i < sources_->size(); ++i) {
    const Importer::Traits& traits = traits_of(i);
    if (!traits.supplements.empty() && !traits.supplements.has_any_of(options_.parts)) continue;
    const std::size_t left_out = (*sources_)[i].placement.left_out.size();
    if (left_out > 0 && i < earlier.size() && left_out == earlier[i].captures.size()) continue;
    (traits.supersedes_as.empty() ? waves_.back() : waves_.front()).push_back(i);
  }
  std::erase_if(waves_, [](const auto& wave) { return wave.empty(); });
  for (std::vector<std::size_t>& wave : waves_)
    sort_rows(wave, {}, [&](std::size_t i) { return (*sources_)[i].packing.position; });
}

bool SourceSet::plan_places() {
  constexpr std::array kPlans = {plan_replicas, plan_captures};
  while (options_.places_captures && plans_tried_ < kPlans.size()) {
    if (kPlans.at(plans_tried_++)(*sources_, outcomes_, notes_)) return true;
  }
  return false;
}

const Importer::Traits& SourceSet::traits_of(std::size_t index) const {
  return importer_of((*sources_)[index], importers_).traits();
}

Superseding SourceSet::find_superseding() const {
  Superseding found;
  for (const FileOutcome& outcome : outcomes_) {
    for (const Capture& capture : outcome.captures) {
      const std::string name = fmt::format("the {} {}", traits_of(capture.id.first).supersedes_as,
                                           capture.source->path.string());
      if (capture.rank) found.of_rank.emplace(*capture.rank, name);
      found.capture_folders.insert(capture.source->surroundings.capture_folder);
    }
  }
  return found;
}

Wave SourceSet::next_wave() {
  const bool starts_over = waves_.empty() && plan_places();
  if (starts_over) schedule();
  if (waves_.empty()) return {};
  Wave wave{.superseding = find_superseding(), .starts_over = starts_over};
  for (const std::size_t index : waves_.front()) wave.files.push_back({index, (*sources_)[index]});
  waves_.erase(waves_.begin());
  return wave;
}

void SourceSet::take(std::uint64_t index, FileOutcome outcome) {
  if (index >= outcomes_.size()) throw Error("a digest is of another job");
  std::uint32_t number = 0;
  for (Capture& capture : outcome.captures) {
    capture.id = {index, number++};
    capture.source = &(*sources_)[index];
  }
  outcomes_[index] = std::move(outcome);
}

Inventory SourceSet::finish(Warnings& warnings, const EarlierStretches& earlier) {
  EarlierStretches seen = earlier;
  Warnings about_ranks;
  Inventory found = take_stock(seen, about_ranks);
  warnings.merge(seen.warnings);
  warnings.merge(about_ranks);
  found.left_ranks_out |= warnings.lost_input();
  check_ranks(found, {seen.ranks.begin(), seen.ranks.end()}, warnings);
  check_expressions(seen.matched, warnings);
  return found;
}

Inventory SourceSet::finish_stretch(EarlierStretches& noted) {
  Warnings said_later;
  return take_stock(noted, said_later);
}

Inventory SourceSet::take_stock(EarlierStretches& seen, Warnings& about_ranks) {
  Inventory found{.where = where_, .sources = sources_};
  std::vector<Capture*> mains;
  std::set<Rank> unread;
  for (std::size_t i = 0; i < outcomes_.size(); ++i) {
    FileOutcome& outcome = outcomes_[i];
    seen.warnings.merge(outcome.warnings);
    seen.matched.merge(outcome.matched);
    const Source& source = (*sources_)[i];
    if (outcome.is_profile && source.size > 0)
      found.files.push_back(std::filesystem::absolute(source.path));
    if (traits_of(i).supplements.empty()) {
      unread.merge(outcome.unread_ranks);
      for (Capture& capture : outcome.captures) mains.push_back(&capture);
    } else {
      std::ranges::move(outcome.captures, std::back_inserter(found.supplements));
    }
  }
  about_ranks.merge(notes_);
  drop_bystanders(mains, unread, about_ranks);
  number_unranked(mains, unread, about_ranks);

  std::vector<Rank> present(unread.begin(), unread.end());
  for (const Capture& capture : found.supplements) present.push_back(capture.rank.value_or(0));
  for (Capture* capture : mains) {
    present.push_back(capture->rank.value_or(0));
    if (options_.ranks.contains(capture->rank)) found.captures.push_back(std::move(*capture));
  }
  found.left_ranks_out =
      std::ranges::any_of(present, [&](Rank rank) { return !options_.ranks.contains(rank); });
  seen.ranks.insert(present.begin(), present.end());
  return found;
}

void SourceSet::check_ranks(const Inventory& found, const std::vector<Rank>& ranks,
                            Warnings& warnings) const {
  if (found.captures.empty() && found.supplements.empty()) {
    if (warnings.lost_input()) throw Error(where_, "no profile could be read");
    if (ranks.empty())
      throw Error(where_, fmt::format("no profile found ({})", list_formats(importers_)));
    throw Error(
        where_,
        fmt::format("none of the ranks that you asked for is in the input, which has only {}",
                    format_ids(ranks)));
  }
  if (const std::string absent = options_.ranks.absent_from(ranks); !absent.empty()) {
    warnings.add(Problem::kNothingSelected, "rank " + absent);
  }
}

void SourceSet::check_expressions(const std::set<std::string>& matched, Warnings& warnings) const {
  const auto check = [&](const Patterns& patterns, std::string_view things,
                         std::string_view option) {
    for (const std::string& expression : patterns.expressions()) {
      if (!matched.contains(expression)) {
        warnings.add(Problem::kNothingSelected,
                     fmt::format("{} like {}, for {}", things, expression, option));
      }
    }
  };
  check(options_.choices.as_range, "operators", "--as-range");
  check(options_.choices.step_range, "ranges", "--step-range");
  check(options_.choices.communication, "kernels", "--communication");
}

}  // namespace stepwatch

#include "engine/coordinator.h"

#include <algorithm>
#include <map>
#include <new>
#include <set>

#include "base/sort_rows.h"
#include "engine/messages.h"
#include "import/discover.h"

namespace stepwatch::engine {
namespace {

/// Puts sources in the order in which one search would have found them.
void sort_as_found(std::vector<Source>& sources, const std::vector<Path>& paths) {
  std::map<Path, std::size_t> positions;
  for (std::size_t i = 0; i < paths.size(); ++i) positions.try_emplace(paths[i] / "", i);
  sort_rows(sources, comes_naturally_before, &Source::path);
  std::multimap<std::size_t, Source> by_position;
  for (Source& source : sources) {
    std::size_t first = paths.size();
    Path above;
    for (const Path& part : source.path) {
      const auto found = positions.find((above /= part) / "");
      if (found != positions.end()) first = std::min(first, found->second);
    }
    by_position.emplace(first, std::move(source));
  }
  sources.clear();
  for (auto& [position, source] : by_position) sources.push_back(std::move(source));
}

/// Machines that share a folder may each have listed it.
std::vector<Source> join_listings(std::span<const std::string_view> listings,
                                  const std::vector<Path>& paths, Warnings& warnings) {
  std::vector<Source> sources;
  std::set<std::pair<Path, std::string>> known_files;
  std::set<std::string> known_warnings;
  for (std::uint32_t place = 0; place < listings.size(); ++place) {
    Listing listing = decode_listing(listings[place]);
    if (known_warnings.insert(wire::encode(listing.warnings)).second)
      warnings.merge(listing.warnings);
    for (Source& source : listing.sources) {
      if (known_files.emplace(source.path, source.identity).second)
        sources.emplace_back(std::move(source)).place = place;
    }
  }
  if (listings.size() > 1) sort_as_found(sources, paths);
  settle(sources);
  return sources;
}

/// Opening a file costs about as much as reading 64 KiB of it.
double cost_of(const Wave::File& file) { return static_cast<double>(file.source.size) + 65536; }

}  // namespace

Coordinator::Coordinator(const Command& command, Request request) : request_(std::move(request)) {
  attempt([&] { runner_ = std::make_unique<Runner>(command, request_, warnings_); });
  for (const Option& option : command.usage.options) {
    if (option.kind == Option::Kind::kPaths) request_.values.erase(option.name());
  }
}

void Coordinator::attempt(const std::function<void()>& work) {
  try {
    if (!failure_) work();
  } catch (const Error&) {
    failure_ = std::current_exception();
  } catch (const std::bad_alloc&) {
    failure_ = std::current_exception();
  }
}

std::optional<std::vector<Path>> Coordinator::next_input() {
  attempt([&] { input_ = runner_->next_input(); });
  return failure_ || input_ == nullptr ? std::nullopt : std::optional(input_->paths);
}

void Coordinator::take_listings(std::span<const std::string_view> listings) {
  attempt([&] { runner_->begin(join_listings(listings, input_->paths, warnings_)); });
}

std::vector<Coordinator::PlacedTask> Coordinator::next_tasks(std::size_t count) {
  std::vector<PlacedTask> tasks;
  attempt([&] {
    for (Wave& stretch : runner_->hand_over(count)) {
      const std::uint32_t place = stretch.files.front().source.place;
      tasks.push_back({place, encode(Task{request_, std::move(stretch)})});
    }
  });
  if (!tasks.empty()) return tasks;

  Task task{request_};
  attempt([&] { task.wave = runner_->next_wave(); });
  std::vector<Wave::File> files = std::exchange(task.wave.files, {});
  sort_rows(files, {}, [](const Wave::File& file) { return file.source.place; });
  double budget = 0;
  for (const Wave::File& file : files)
    budget += cost_of(file) / static_cast<double>(std::max<std::size_t>(count, 1));

  for (auto next = files.begin(); next != files.end(); task.wave.files.clear()) {
    const std::uint32_t place = next->source.place;
    for (double cost = 0; next != files.end() && next->source.place == place && cost < budget;
         ++next) {
      cost += cost_of(*next);
      task.wave.files.push_back(std::move(*next));
    }
    tasks.push_back({place, encode(task)});
  }
  return tasks;
}

void Coordinator::take(std::string_view partial_result) {
  attempt([&] {
    PartialResult result = decode_partial_result(partial_result);
    if (!runner_->analysis().merge(result.digests)) refuse_damaged_message();
    for (FileReport& report : result.files) runner_->take(std::move(report));
    for (auto& [number, stretch] : result.stretches) runner_->join(number, std::move(stretch));
  });
}

std::unique_ptr<Result> Coordinator::finish(Warnings& warnings) {
  warnings.merge(warnings_);
  if (failure_) std::rethrow_exception(failure_);
  return runner_->take_result();
}

}  // namespace stepwatch::engine

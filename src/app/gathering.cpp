#include "app/gathering.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "app/messages.h"
#include "base/wire.h"
#include "import/discover.h"
#include "import/recording/runs.h"

namespace stepwatch::app {
namespace {

/// Lets a worker open the client's relative paths, and speak of them as the client would.
class Anchor {
 public:
  // Nobody types these dots, so they tell this prefix from a path that was absolute already.
  explicit Anchor(const Path& base) : prefix_(base.string() + "/.//./") {}

  void attach(Path& path) const {
    if (path.is_relative()) path = prefix_ + path.string();
  }
  void detach(Path& path) const {
    if (path.string().starts_with(prefix_)) path = path.string().substr(prefix_.size());
  }
  void detach(Warnings& warnings) const { warnings.erase_text(prefix_); }

 private:
  std::string prefix_;
};

/// Puts sources in the order in which one search would have found them.
void sort_as_found(std::vector<Source>& sources, const std::vector<Path>& paths) {
  std::map<Path, std::size_t> positions;
  for (std::size_t i = 0; i < paths.size(); ++i) positions.try_emplace(paths[i] / "", i);
  std::ranges::stable_sort(sources, comes_naturally_before, &Source::path);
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
  std::set<std::tuple<Path, std::uint64_t, std::uint64_t>> known_files;
  std::set<std::string> known_warnings;
  for (std::uint32_t place = 0; place < listings.size(); ++place) {
    Listing listing = decode_listing(listings[place]);
    if (known_warnings.insert(wire::encode(listing.warnings)).second)
      warnings.merge(listing.warnings);
    for (Source& source : listing.sources) {
      // A recording grows and changes meanwhile.
      const auto& process = source.recorded;
      const bool is_new =
          process ? known_files.emplace(source.path, process->id, process->created).second
                  : known_files.emplace(source.path, source.size, source.modified).second;
      if (is_new) sources.emplace_back(std::move(source)).place = place;
    }
  }
  if (listings.size() > 1) sort_as_found(sources, paths);
  settle(sources);
  return sources;
}

}  // namespace

std::string list_files(const std::vector<Path>& paths, const Path& base) {
  const Anchor anchor(base);
  std::vector<Path> anchored = paths;
  for (Path& path : anchored) anchor.attach(path);
  Listing listing;
  listing.sources = discover(anchored, listing.warnings);
  recording::read_headers(listing.sources, listing.warnings);
  for (Source& source : listing.sources) anchor.detach(source.path);
  anchor.detach(listing.warnings);
  return encode(listing);
}

std::string digest_order(std::string_view bytes, const Path& base) {
  const Anchor anchor(base);
  Order order = decode_order(bytes);
  for (auto& [index, source] : order.files) {
    anchor.attach(source.path);
    for (Path& path : source.more_paths) anchor.attach(path);
  }
  Share share = digest_files(order, [](std::uintmax_t) {});
  for (Share::File& file : share.files) anchor.detach(file.outcome.warnings);
  return encode(share);
}

std::string merge_shares(std::span<const std::string_view> shares) {
  Share sum;
  for (const std::string_view share : shares) sum.merge(decode_share(share));
  return encode(sum);
}

template <class Work>
void Gathering::attempt(Work work) {
  try {
    if (!failure_) work();
  } catch (const Error&) {
    failure_ = std::current_exception();
  }
}

Gathering::Gathering(const std::vector<Path>& paths, const Filters& filters, bool with_memory,
                     std::span<const std::string_view> listings) {
  attempt([&] {
    JobRequest request{.filters = filters, .with_memory = with_memory};
    // The executor already runs as many tasks as a worker has room for.
    request.filters.jobs = std::max(filters.jobs, 1U);
    std::vector<Source> sources = join_listings(listings, paths, warnings_);
    recording::choose_run(sources, filters.run, /*keeps_silent=*/false, warnings_);
    loader_ = std::make_unique<JobLoader>(paths, std::move(sources), std::move(request), warnings_);
  });
}

Gathering::~Gathering() = default;

std::vector<Gathering::Errand> Gathering::next_errands(std::size_t count) {
  std::optional<Order> order = failure_ ? std::nullopt : loader_->next_order();
  if (!order) return {};
  std::vector<Order::File> files = std::exchange(order->files, {});
  std::ranges::stable_sort(files, {}, [](const Order::File& file) { return file.source.place; });
  // Opening a file costs about as much as reading this much of it.
  const auto cost_of = [](const Order::File& file) {
    return static_cast<double>(file.source.size) + 65536;
  };
  double budget = 0;
  for (const Order::File& file : files)
    budget += cost_of(file) / static_cast<double>(std::max<std::size_t>(count, 1));

  std::vector<Errand> errands;
  for (auto next = files.begin(); next != files.end(); order->files.clear()) {
    const std::uint32_t place = next->source.place;
    for (double cost = 0; next != files.end() && next->source.place == place && cost < budget;
         ++next) {
      cost += cost_of(*next);
      order->files.push_back(std::move(*next));
    }
    errands.push_back({place, encode(*order)});
  }
  return errands;
}

void Gathering::take(std::string_view share) {
  attempt([&] { loader_->take(decode_share(share)); });
}

Job Gathering::finish(std::vector<Path>& inputs, Warnings& warnings) {
  Job job;
  attempt([&] { job = loader_->finish(inputs); });
  warnings.merge(warnings_);
  if (failure_) std::rethrow_exception(failure_);
  return job;
}

}  // namespace stepwatch::app

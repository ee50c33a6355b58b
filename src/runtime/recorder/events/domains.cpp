#include "runtime/recorder/events/domains.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "runtime/recorder/events/names.h"
#include "runtime/recorder/host/host.h"

namespace stepwatch::recorder::domains {
namespace {

constexpr std::string_view kDefaultName = "default";

struct Entry {
  std::string_view name;
  std::atomic<bool> exists;
};

// None of this has a destructor, so that calls during exit find it whole.
constinit std::array<Entry, recording::kOperands> entries = {{{kDefaultName, true}}};
constinit DomainId count = 1;
constinit Generation last_generation = 0;
constinit const DomainFilter* current_filter = nullptr;
constinit bool is_admitting = false;

bool passes(std::string_view name) {
  if (current_filter == nullptr || !is_admitting) return false;
  const auto is_in = [&](const std::vector<std::string>& list) {
    return std::ranges::any_of(list, [&](const std::string& listed) {
      return shorten(listed, recording::kLongestDomainName) == name;
    });
  };
  const auto& [include, exclude] = *current_filter;
  return include.empty() ? !is_in(exclude) : is_in(include);
}

void renew_generation(DomainId domain) {
  const Entry& entry = entries[domain];
  generations[domain] = entry.exists && passes(entry.name) ? ++last_generation : 0;
}

void change_filter(const DomainFilter* filter) {
  delete std::exchange(current_filter, filter);
  admit(false);
  generations[kProcess] = filter != nullptr ? ++last_generation : 0;
}

}  // namespace

std::string_view name_of(DomainId domain) noexcept { return entries[domain].name; }

bool exists(DomainId domain) noexcept { return entries[domain].exists; }

DomainId create(std::string_view name) {
  if (name.empty()) return kDefault;
  name = shorten(name, recording::kLongestDomainName);
  DomainId domain = 0;
  while (domain < count && entries[domain].name != name) ++domain;
  if (domain == kCollectives) {
    static bool has_warned = false;
    if (!std::exchange(has_warned, true)) warn("too many domains; further ones are not recorded");
    return kNone;
  }
  if (domain == count) {
    char* copy = new char[name.size()];
    name.copy(copy, name.size());
    entries[count++].name = {copy, name.size()};
  }
  if (!entries[domain].exists.exchange(true)) renew_generation(domain);
  return domain;
}

void destroy(DomainId domain) {
  if (domain == kDefault) return;
  entries[domain].exists = false;
  generations[domain] = 0;
}

void open(DomainFilter filter) { change_filter(new DomainFilter(std::move(filter))); }

void admit(bool admits) {
  if (std::exchange(is_admitting, admits) == admits) return;
  for (DomainId domain = 0; domain < count; ++domain) renew_generation(domain);
  generations[kCollectives] = generation_of(kDefault);
}

void close() { change_filter(nullptr); }

}  // namespace stepwatch::recorder::domains

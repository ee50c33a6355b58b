// The C interface: marks, ranges and domains.

#include "runtime/recorder/events.h"
#include "runtime/recorder/first_copy.h"
#include "runtime/recorder/inject/forward.h"
#include "runtime/recorder/names.h"
#include "stepwatch/stepwatch.h"

namespace record = stepwatch::record;
namespace activity = record::activity;
namespace forward = record::forward;
using activity::is_idle;
using record::Lane;
using record::length_of;
using record::name_from;
using record::domains::from_handle;

namespace {

bool has_tools() noexcept { return activity::has(activity::kTools); }

// The exported function of a range tries the hot path, and otherwise jumps to one of these.

bool is_plain(stepwatch_domain domain) noexcept {
  return activity::is_plain() && domain < record::domains::kCollectives;
}

bool is_plain(stepwatch_domain domain, const char* name, size_t length,
              const stepwatch_stream* stream) noexcept {
  return is_plain(domain) && stream == nullptr && name != nullptr &&
         length <= stepwatch::recording::kLongestName;
}

[[gnu::noinline]] int push_in_general(stepwatch_domain domain, const char* name, size_t length,
                                      const stepwatch_stream* stream) noexcept {
  STEPWATCH_YIELD_TO_FIRST_COPY(stepwatch_range_push_in, domain, name, length, stream);
  if (has_tools()) forward::push(from_handle(domain), name_from(name, length), stream);
  return record::push(from_handle(domain), name_from(name, length), stream);
}

[[gnu::noinline]] int pop_in_general(stepwatch_domain domain) noexcept {
  STEPWATCH_YIELD_TO_FIRST_COPY(stepwatch_range_pop_in, domain);
  const int depth = record::pop(from_handle(domain));
  if (has_tools()) forward::pop(from_handle(domain));
  return depth;
}

[[gnu::noinline]] uint64_t start_in_general(stepwatch_domain domain, const char* name,
                                            size_t length,
                                            const stepwatch_stream* stream) noexcept {
  STEPWATCH_YIELD_TO_FIRST_COPY(stepwatch_range_start_in, domain, name, length, stream);
  const record::RangeId id =
      record::start_range(from_handle(domain), name_from(name, length), stream);
  if (!has_tools()) return id;
  return forward::start_range(id, from_handle(domain), name_from(name, length), stream);
}

[[gnu::noinline]] void end_in_general(uint64_t id) noexcept {
  STEPWATCH_YIELD_TO_FIRST_COPY(stepwatch_range_end, id);
  if (!forward::is_only_forwarded(id)) record::end_range(id);
  if (has_tools()) forward::end_range(id);
}

// A short name at the first place that is looked at needs so few registers that it pays to try
// for that alone first.

[[gnu::noinline]] int push_after_search(stepwatch_domain domain, const char* name,
                                        size_t length) noexcept;
[[gnu::noinline]] uint64_t start_after_search(stepwatch_domain domain, const char* name,
                                              size_t length) noexcept;

template <bool Quick>
int push_plainly(stepwatch_domain domain, const char* name, size_t length) noexcept {
  int depth = 0;
  const auto attempt = [&](Lane& lane) {
    return lane.try_push<Quick>(domain, {name, length}, depth);
  };
  if (record::try_lane(domain, attempt)) return depth;
  return Quick ? push_after_search(domain, name, length)
               : push_in_general(domain, name, length, nullptr);
}

template <bool Quick>
uint64_t start_plainly(stepwatch_domain domain, const char* name, size_t length) noexcept {
  record::RangeId id = 0;
  const auto attempt = [&](Lane& lane) {
    return lane.try_start<Quick>(domain, {name, length}, id);
  };
  if (record::try_lane(domain, attempt)) return id;
  return Quick ? start_after_search(domain, name, length)
               : start_in_general(domain, name, length, nullptr);
}

[[gnu::flatten]] int push_after_search(stepwatch_domain domain, const char* name,
                                       size_t length) noexcept {
  return push_plainly<false>(domain, name, length);
}

[[gnu::flatten]] uint64_t start_after_search(stepwatch_domain domain, const char* name,
                                             size_t length) noexcept {
  return start_plainly<false>(domain, name, length);
}

}  // namespace

void stepwatch_mark(const char* name) noexcept {
  if (!is_idle()) stepwatch_mark_in(STEPWATCH_DEFAULT_DOMAIN, name, length_of(name), nullptr);
}

int stepwatch_range_push(const char* name) noexcept {
  if (is_idle()) return -1;
  return stepwatch_range_push_in(STEPWATCH_DEFAULT_DOMAIN, name, length_of(name), nullptr);
}

int stepwatch_range_pop() noexcept { return stepwatch_range_pop_in(STEPWATCH_DEFAULT_DOMAIN); }

uint64_t stepwatch_range_start(const char* name) noexcept {
  if (is_idle()) return 0;
  return stepwatch_range_start_in(STEPWATCH_DEFAULT_DOMAIN, name, length_of(name), nullptr);
}

[[gnu::flatten]] void stepwatch_range_end(uint64_t id) noexcept {
  if (id == 0 || is_idle()) return;
  if (!activity::is_plain() || record::device::has_open_ranges() ||
      !record::try_lane(record::domains::kProcess, [&](Lane& lane) { return lane.try_end(id); })) {
    end_in_general(id);
  }
}

stepwatch_domain stepwatch_domain_create(const char* name) noexcept {
  STEPWATCH_YIELD_TO_FIRST_COPY(stepwatch_domain_create, name);
  record::DomainId domain = record::domains::kNone;
  record::under_control([&] { domain = record::domains::create(name_from(name)); });
  return domain;
}

void stepwatch_domain_destroy(stepwatch_domain domain) noexcept {
  STEPWATCH_YIELD_TO_FIRST_COPY(stepwatch_domain_destroy, domain);
  record::under_control([&] { record::domains::destroy(from_handle(domain)); });
}

void stepwatch_mark_in(stepwatch_domain domain, const char* name, size_t length,
                       const stepwatch_stream* stream) noexcept {
  if (is_idle()) return;
  STEPWATCH_YIELD_TO_FIRST_COPY(stepwatch_mark_in, domain, name, length, stream);
  if (has_tools()) forward::mark(from_handle(domain), name_from(name, length), stream);
  record::mark(from_handle(domain), name_from(name, length), stream);
}

[[gnu::flatten]] int stepwatch_range_push_in(stepwatch_domain domain, const char* name,
                                             size_t length,
                                             const stepwatch_stream* stream) noexcept {
  if (is_idle()) return -1;
  if (!is_plain(domain, name, length, stream)) return push_in_general(domain, name, length, stream);
  return push_plainly<true>(domain, name, length);
}

[[gnu::flatten]] int stepwatch_range_pop_in(stepwatch_domain domain) noexcept {
  if (is_idle()) return -1;
  int depth = 0;
  const auto attempt = [&](Lane& lane) { return lane.try_pop(domain, depth); };
  if (is_plain(domain) && record::try_lane(domain, attempt)) return depth;
  return pop_in_general(domain);
}

[[gnu::flatten]] uint64_t stepwatch_range_start_in(stepwatch_domain domain, const char* name,
                                                   size_t length,
                                                   const stepwatch_stream* stream) noexcept {
  if (is_idle()) return 0;
  if (!is_plain(domain, name, length, stream))
    return start_in_general(domain, name, length, stream);
  return start_plainly<true>(domain, name, length);
}

uint64_t stepwatch_collective_start(const char* operation, size_t length,
                                    const stepwatch_stream* stream) noexcept {
  if (is_idle()) return 0;
  STEPWATCH_YIELD_TO_FIRST_COPY(stepwatch_collective_start, operation, length, stream);
  const std::string_view name = name_from(operation, length);
  const record::RangeId id = record::start_range(record::domains::kCollectives, name, stream);
  return has_tools() ? forward::start_range(id, record::domains::kDefault, name, stream) : id;
}

int32_t stepwatch_driver_add(const stepwatch_clock* clock) noexcept {
  STEPWATCH_YIELD_TO_FIRST_COPY(stepwatch_driver_add, clock);
  const bool is_whole = clock != nullptr && clock->size >= sizeof *clock &&
                        clock->context_of != nullptr && clock->record != nullptr &&
                        clock->poll != nullptr && clock->elapsed != nullptr &&
                        clock->destroy != nullptr;
  return is_whole ? record::device::add_driver(*clock) : 0;
}

void stepwatch_driver_remove(int32_t driver) noexcept {
  STEPWATCH_YIELD_TO_FIRST_COPY(stepwatch_driver_remove, driver);
  record::device::remove_driver(driver);
}

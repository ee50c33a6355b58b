// The C interface: marks, ranges and domains.

#include "runtime/recorder/api/first_copy.h"
#include "runtime/recorder/events/events.h"
#include "runtime/recorder/events/names.h"
#include "runtime/recorder/inject/forward.h"
#include "stepwatch/stepwatch.h"

namespace recorder = stepwatch::recorder;
namespace activity = recorder::activity;
namespace forward = recorder::forward;
using activity::is_idle;
using recorder::Lane;
using recorder::length_of;
using recorder::name_from;
using recorder::domains::from_handle;

namespace {

bool has_tools() noexcept { return activity::has(activity::kTools); }

// The exported function of a range tries the hot path, and otherwise jumps to one of these.

bool is_plain(stepwatch_domain domain) noexcept {
  return activity::is_plain() && domain < recorder::domains::kCollectives;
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
  return recorder::push(from_handle(domain), name_from(name, length), stream);
}

[[gnu::noinline]] int pop_in_general(stepwatch_domain domain) noexcept {
  STEPWATCH_YIELD_TO_FIRST_COPY(stepwatch_range_pop_in, domain);
  const int depth = recorder::pop(from_handle(domain));
  if (has_tools()) forward::pop(from_handle(domain));
  return depth;
}

[[gnu::noinline]] uint64_t start_in_general(stepwatch_domain domain, const char* name,
                                            size_t length,
                                            const stepwatch_stream* stream) noexcept {
  STEPWATCH_YIELD_TO_FIRST_COPY(stepwatch_range_start_in, domain, name, length, stream);
  const recorder::RangeId id =
      recorder::start_range(from_handle(domain), name_from(name, length), stream);
  if (!has_tools()) return id;
  return forward::start_range(id, from_handle(domain), name_from(name, length), stream);
}

[[gnu::noinline]] void end_in_general(uint64_t id) noexcept {
  STEPWATCH_YIELD_TO_FIRST_COPY(stepwatch_range_end, id);
  if (!forward::is_only_forwarded(id)) recorder::end_range(id);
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
  if (recorder::try_lane(domain, attempt)) return depth;
  return Quick ? push_after_search(domain, name, length)
               : push_in_general(domain, name, length, nullptr);
}

template <bool Quick>
uint64_t start_plainly(stepwatch_domain domain, const char* name, size_t length) noexcept {
  recorder::RangeId id = 0;
  const auto attempt = [&](Lane& lane) {
    return lane.try_start<Quick>(domain, {name, length}, id);
  };
  if (recorder::try_lane(domain, attempt)) return id;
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
  if (!activity::is_plain() || recorder::device::has_open_ranges() ||
      !recorder::try_lane(recorder::domains::kProcess,
                          [&](Lane& lane) { return lane.try_end(id); })) {
    end_in_general(id);
  }
}

stepwatch_domain stepwatch_domain_create(const char* name) noexcept {
  STEPWATCH_YIELD_TO_FIRST_COPY(stepwatch_domain_create, name);
  recorder::DomainId domain = recorder::domains::kNone;
  recorder::under_control([&] { domain = recorder::domains::create(name_from(name)); });
  return domain;
}

void stepwatch_domain_destroy(stepwatch_domain domain) noexcept {
  STEPWATCH_YIELD_TO_FIRST_COPY(stepwatch_domain_destroy, domain);
  recorder::under_control([&] { recorder::domains::destroy(from_handle(domain)); });
}

void stepwatch_mark_in(stepwatch_domain domain, const char* name, size_t length,
                       const stepwatch_stream* stream) noexcept {
  if (is_idle()) return;
  STEPWATCH_YIELD_TO_FIRST_COPY(stepwatch_mark_in, domain, name, length, stream);
  if (has_tools()) forward::mark(from_handle(domain), name_from(name, length), stream);
  recorder::mark(from_handle(domain), name_from(name, length), stream);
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
  if (is_plain(domain) && recorder::try_lane(domain, attempt)) return depth;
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
  const recorder::RangeId id = recorder::start_range(recorder::domains::kCollectives, name, stream);
  return has_tools() ? forward::start_range(id, recorder::domains::kDefault, name, stream) : id;
}

int32_t stepwatch_driver_add(const stepwatch_clock* clock) noexcept {
  STEPWATCH_YIELD_TO_FIRST_COPY(stepwatch_driver_add, clock);
  const bool is_whole = clock != nullptr && clock->size >= sizeof *clock &&
                        clock->context_of != nullptr && clock->record != nullptr &&
                        clock->poll != nullptr && clock->elapsed != nullptr &&
                        clock->destroy != nullptr;
  return is_whole ? recorder::device::add_driver(*clock) : 0;
}

void stepwatch_driver_remove(int32_t driver) noexcept {
  STEPWATCH_YIELD_TO_FIRST_COPY(stepwatch_driver_remove, driver);
  recorder::device::remove_driver(driver);
}

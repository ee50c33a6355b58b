// C++17 over the recorder's C interface. docs/recording.md is its manual.
//
// With STEPWATCH_DISABLE defined, the macros at the end compile to nothing and do not evaluate
// their arguments, so a program that uses only them needs no library.
#pragma once

#include <stepwatch/stepwatch.h>

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <string>
#include <string_view>
#include <utility>

namespace stepwatch {  // NOLINT(modernize-concat-nested-namespaces): that needs C++20.
// Keeps these names apart from those of later versions of this header in the same program.
inline namespace v1 {

/// Text that is borrowed for one call. Unlike a string_view, it can be made from null.
class Name {
 public:
  constexpr Name(const char* text) noexcept : text_(text != nullptr ? text : "") {}
  constexpr Name(std::string_view text) noexcept : text_(text) {}
  Name(const std::string& text) noexcept : text_(text) {}

  constexpr const char* data() const noexcept { return text_.data(); }
  constexpr std::size_t size() const noexcept { return text_.size(); }

 private:
  std::string_view text_;
};

/// A handle: copies are the same domain, and it lives until `destroy` is called.
class Domain {
 public:
  constexpr Domain() noexcept = default;
  explicit Domain(const char* name) noexcept : handle_(stepwatch_domain_create(name)) {}

  void destroy() const noexcept { stepwatch_domain_destroy(handle_); }
  constexpr stepwatch_domain handle() const noexcept { return handle_; }

 private:
  stepwatch_domain handle_ = STEPWATCH_DEFAULT_DOMAIN;
};

/// A device's stream or, by default, none.
class Stream {
 public:
  constexpr Stream() noexcept = default;
  static constexpr Stream cuda(void* stream) noexcept { return {STEPWATCH_CUDA, stream}; }
  static constexpr Stream acl(void* stream) noexcept { return {STEPWATCH_ACL, stream}; }
  static constexpr Stream opencl(void* queue) noexcept { return {STEPWATCH_OPENCL, queue}; }

  constexpr const stepwatch_stream* get() const noexcept {
    return stream_.driver != 0 ? &stream_ : nullptr;
  }

 private:
  constexpr Stream(std::int32_t driver, void* handle) noexcept : stream_{driver, handle} {}

  stepwatch_stream stream_ = {0, nullptr};
};

/// Records while it lives, unless the process was recording already.
class Recording {
 public:
  explicit Recording(const char* folder, const stepwatch_options* options = nullptr) noexcept
      : error_(stepwatch_start(folder, options)) {}
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;
  ~Recording() {
    if (error_ == 0) stepwatch_stop();
  }

  /// What stepwatch_start returned.
  int error() const noexcept { return error_; }

 private:
  int error_;
};

inline void step() noexcept { stepwatch_step(); }
inline void step(std::int64_t number) noexcept { stepwatch_step_numbered(number); }
inline void step_end() noexcept { stepwatch_step_end(); }

inline void mark(Name name, Domain domain = {}, Stream stream = {}) noexcept {
  if (stepwatch_is_active() == 0) return;
  stepwatch_mark_in(domain.handle(), name.data(), name.size(), stream.get());
}

/// A range that lasts for a scope, on one thread.
class ScopedRange {
 public:
  [[nodiscard]] explicit ScopedRange(Name name, Domain domain = {}, Stream stream = {}) noexcept
      : domain_(domain) {
    if (stepwatch_is_active() == 0) return;
    stepwatch_range_push_in(domain.handle(), name.data(), name.size(), stream.get());
  }
  ScopedRange(const ScopedRange&) = delete;
  ScopedRange& operator=(const ScopedRange&) = delete;
  ~ScopedRange() {
    if (stepwatch_is_active() != 0) stepwatch_range_pop_in(domain_.handle());
  }

 private:
  Domain domain_;
};

/// A range that can be moved to another thread, or held across a coroutine's suspension.
class UniqueRange {
 public:
  constexpr UniqueRange() noexcept = default;
  [[nodiscard]] explicit UniqueRange(Name name, Domain domain = {}, Stream stream = {}) noexcept {
    if (stepwatch_is_active() == 0) return;
    id_ = stepwatch_range_start_in(domain.handle(), name.data(), name.size(), stream.get());
  }
  UniqueRange(UniqueRange&& other) noexcept : id_(std::exchange(other.id_, 0)) {}
  UniqueRange& operator=(UniqueRange&& other) noexcept {
    const std::uint64_t taken = std::exchange(other.id_, 0);
    stepwatch_range_end(std::exchange(id_, taken));
    return *this;
  }
  ~UniqueRange() { end(); }

  void end() noexcept { stepwatch_range_end(std::exchange(id_, 0)); }

 private:
  std::uint64_t id_ = 0;
};

enum class Level : int {  // NOLINT(performance-enum-size)
  kOff = STEPWATCH_OFF,
  kRanges = STEPWATCH_RANGES,
  kL0 = STEPWATCH_L0,
  kL1 = STEPWATCH_L1,
};

inline Level level() noexcept { return static_cast<Level>(stepwatch_level()); }
inline void set_level(Level level) noexcept { stepwatch_set_level(static_cast<int>(level)); }

/// Calls `callback(Level)` with the present level and, while it lives, after each change.
template <class Callback>
class Subscription {
 public:
  [[nodiscard]] explicit Subscription(Callback callback)
      : callback_(std::move(callback)), id_(stepwatch_subscribe(call, &callback_)) {}
  Subscription(const Subscription&) = delete;
  Subscription& operator=(const Subscription&) = delete;
  ~Subscription() { stepwatch_unsubscribe(id_); }

 private:
  static void call(int level, void* callback) noexcept {
    (*static_cast<Callback*>(callback))(static_cast<Level>(level));
  }

  Callback callback_;
  std::uint64_t id_;
};

/// `shape` is any array of int64_t, and is borrowed.
template <class Shape>
stepwatch_tensor input(const char* type, const Shape& shape,
                       const char* format = nullptr) noexcept {
  return {type, format, std::data(shape), static_cast<std::uint32_t>(std::size(shape)), 0};
}

template <class Shape>
stepwatch_tensor output(const char* type, const Shape& shape,
                        const char* format = nullptr) noexcept {
  stepwatch_tensor tensor = input(type, shape, format);
  tensor.is_output = 1;
  return tensor;
}

/// 0 below l0.
inline std::uint64_t now() noexcept { return stepwatch_now(); }

inline bool report_launch(Name name, std::uint64_t start, std::uint64_t end) noexcept {
  return stepwatch_report_launch(name.data(), name.size(), start, end, nullptr) != 0;
}

inline bool report_launch(Name name, std::uint64_t start, std::uint64_t end, const char* op_type,
                          const char* task_type, std::int64_t blocks,
                          std::initializer_list<stepwatch_tensor> tensors = {}) noexcept {
  const stepwatch_launch_details details = {sizeof details, op_type,         task_type,
                                            blocks,         tensors.begin(), tensors.size()};
  return stepwatch_report_launch(name.data(), name.size(), start, end, &details) != 0;
}

}  // namespace v1
}  // namespace stepwatch

#define STEPWATCH_JOIN_EXPANDED(a, b) a##b
#define STEPWATCH_JOIN(a, b) STEPWATCH_JOIN_EXPANDED(a, b)

#ifdef STEPWATCH_DISABLE
#define STEPWATCH_DOMAIN(variable, name) static_assert(true)
#define STEPWATCH_STEP() static_cast<void>(0)
#define STEPWATCH_MARK(...) static_cast<void>(0)
#define STEPWATCH_RANGE(...) static_cast<void>(0)
#else
/// Defines a domain for the other macros, in a namespace or a function.
#define STEPWATCH_DOMAIN(variable, name) static const ::stepwatch::Domain variable(name)
#define STEPWATCH_STEP() ::stepwatch::step()
/// Takes a name, and optionally a domain and a stream.
#define STEPWATCH_MARK(...) ::stepwatch::mark(__VA_ARGS__)
/// The same, for a range that lasts until the end of the scope.
#ifdef __clang__
// Since version 22, a pedantic Clang objects to __COUNTER__.
// clang-format off
#define STEPWATCH_RANGE(...)                                                    \
  _Pragma("clang diagnostic push")                                              \
  _Pragma("clang diagnostic ignored \"-Wunknown-warning-option\"")              \
  _Pragma("clang diagnostic ignored \"-Wc2y-extensions\"")                      \
  const ::stepwatch::ScopedRange STEPWATCH_JOIN(stepwatch_range_, __COUNTER__)  \
  _Pragma("clang diagnostic pop") { __VA_ARGS__ }
// clang-format on
#else
#define STEPWATCH_RANGE(...) \
  const ::stepwatch::ScopedRange STEPWATCH_JOIN(stepwatch_range_, __COUNTER__) { __VA_ARGS__ }
#endif
#endif

/// A range named after the function that it is in.
#define STEPWATCH_FUNCTION() STEPWATCH_RANGE(static_cast<const char*>(__func__))

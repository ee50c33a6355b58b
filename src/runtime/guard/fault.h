#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace stepwatch::guard {

/// By the rank's own clock, which is its device's where that has one.
using Micros = std::int64_t;

/// Why a rank cannot simply go on. The gravest come last.
enum class Cause : std::uint8_t {
  kFailedCopy,
  kDrill,
  /// Raised by the access itself.
  kSigbus,
  kSuspectMemory,
  kUce,
  /// A SIGBUS for a page that had not been read yet.
  kPoisonedPage,
  kHbmEcc,
  kReported,
  /// Its state is not that on which most of its replicas agree.
  kCorrupted,
  kStickyDeviceError,
  /// Its state is not that of a replica, and nobody can tell which of them is right.
  kReplicasDiffer,
  // The rest leave memory alone.
  /// Its device was stopped, as a rule for the fault of another.
  kForceStop,
  kLinkError,
  kTerminated,
  kException,
  kProcessLost,
  kHang,
};

constexpr bool is_memory_fault(Cause cause) { return cause <= Cause::kStickyDeviceError; }

/// Whether the device has dropped its work, and is sound once it has been restarted.
constexpr bool is_interruption(Cause cause) {
  return cause == Cause::kForceStop || cause == Cause::kLinkError;
}

/// Whether a bad value may have been used before the fault was noticed.
constexpr bool needs_time_test(Cause cause) {
  return cause == Cause::kPoisonedPage || cause == Cause::kHbmEcc || cause == Cause::kReported;
}

/// What the text of an exception stands for.
Cause decode_exception(std::string_view text);

/// The number after the first `time us=` that has one.
std::optional<Micros> decode_error_time(std::string_view text);

}  // namespace stepwatch::guard

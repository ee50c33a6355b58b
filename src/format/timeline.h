#pragma once

#include <array>
#include <cstdint>
#include <string_view>

/// The dialect of Chrome's trace format that `export` writes. docs/export.md describes it.
namespace stepwatch::timeline {

constexpr std::string_view kHeaderKey = "stepwatch";
constexpr std::int64_t kVersion = 1;

// The categories of events.
constexpr std::string_view kStep = "step";
constexpr std::string_view kRange = "range";
constexpr std::string_view kMark = "mark";
constexpr std::string_view kLaunch = "launch";
constexpr std::string_view kLostLaunch = "lost_launch";
constexpr std::string_view kCollective = "collective";
constexpr std::string_view kWait = "wait";
constexpr std::string_view kBlocking = "blocking";
constexpr std::string_view kRecovery = "recovery";
constexpr std::string_view kMemory = "memory";
/// In the order of TaskKind.
constexpr std::array<std::string_view, 3> kTasks = {"compute", "communication", "copy"};

/// The name of the metadata event that declares a communication group.
constexpr std::string_view kGroup = "process_group";
/// In the order of GroupRole.
constexpr std::array<std::string_view, 4> kRoles = {"data", "tensor", "pipeline", "expert"};

// A counter is named DOMAIN, then one of these, then "host" or "device N".
constexpr std::string_view kInUse = " in use on ";
constexpr std::string_view kReserved = " reserved on ";
/// How well the end of a collective is known, in the order of `End`.
constexpr std::array<std::string_view, 3> kEnds = {"exact", "at_latest", "unseen"};

}  // namespace stepwatch::timeline

#pragma once

#include <set>
#include <span>
#include <string>
#include <vector>

#include "engine/command.h"

/// The options and checks that several commands have.
namespace stepwatch::commands {

using engine::Command;
using engine::Digested;
using engine::Input;
using engine::Option;
using engine::Request;
using engine::Result;
using Kind = Option::Kind;

constexpr Option kPaths{.flags = "PATH",
                        .kind = Kind::kPaths,
                        .help = "Recordings, profiles, or folders to search for them",
                        .is_required = true};
constexpr Option kRecordings{.flags = kPaths.flags,
                             .kind = Kind::kPaths,
                             .help = "Recordings, or folders to search for them",
                             .is_required = true};
constexpr Option kRun{
    .flags = "--run",
    .placeholder = "ID",
    .help = "Which recorded run to read [default: the latest that is running, else the latest]"};
constexpr Option kRanks{.flags = "--ranks",
                        .kind = Kind::kIds,
                        .placeholder = "LIST",
                        .help = "Only these ranks, like 0-3,7",
                        .fallback = "all"};
constexpr Option kSteps{.flags = "--steps",
                        .kind = Kind::kIds,
                        .placeholder = "LIST",
                        .help = "Only these steps, like 10-20",
                        .fallback = "all"};
constexpr Option kLast{.flags = "--last",
                       .kind = Kind::kInteger,
                       .placeholder = "N",
                       .help = "Only the last N steps of each rank",
                       .least = 1,
                       .most = 1'000'000'000};
constexpr Option kAsRange{.flags = "--as-range",
                          .kind = Kind::kTexts,
                          .placeholder = "REGEX",
                          .help = "Count matching operators or launches as ranges"};

constexpr Option kStepRange{.flags = "--step-range",
                            .kind = Kind::kTexts,
                            .placeholder = "REGEX",
                            .help = "Take matching ranges as the steps"};
constexpr Option kCommunication{.flags = "--communication",
                                .kind = Kind::kTexts,
                                .placeholder = "REGEX",
                                .help = "Count matching kernels as communication too"};

/// From kPaths and kRun.
std::vector<Input> single_input(const Request& request);
/// From kRanks, and the options that choose names.
ReadOptions read_options(const Request& request, Parts parts);

/// Empty if the option is not given. Throws UsageError unless it is a time of `least` or more.
std::optional<Nanos> read_duration(const Request& request, const Option& option, Nanos least);

/// Leaves one source for each rank of the recorded run asked for. Throws Error if there is none.
void keep_recordings(std::vector<Source>& sources, const Input& input, bool keeps_silent,
                     Warnings& warnings);

/// For profiles that were read, but have nothing in them.
Error nothing_to_show(const std::string& where);

/// Throws Error if `selection` leaves none of the captures' steps, of which it leaves `selected`.
void check_steps(const Selection& selection, const std::set<StepId>& selected,
                 std::span<Capture* const> captures, const std::string& where, Warnings& warnings);

void warn_of_absent_steps(const Selection& selection, std::vector<StepId> selected,
                          Warnings& warnings);

}  // namespace stepwatch::commands

#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "analysis/hang/standing.h"
#include "analysis/job/rank_steps.h"
#include "analysis/kernels/kernel_rows.h"
#include "analysis/kernels/operator_rows.h"
#include "base/selection.h"
#include "base/warnings.h"
#include "model/sink.h"

namespace stepwatch {

/// Figures by name, over any number of steps and ranks.
struct NameTotals {
  /// A rank, and a place in its list.
  using FirstMention = std::pair<Rank, std::uint32_t>;

  /// They are kept once for all ranks, since each of a group's members lists all the others.
  std::map<DeclaredGroup, FirstMention> groups;
  std::map<QualifiedName, RangeTimes<Distribution>> ranges;
  /// The host time that the first name spent directly inside the second.
  std::map<std::pair<QualifiedName, QualifiedName>, Nanos> nesting;
  std::map<QualifiedName, std::int64_t> marks;
  std::map<std::pair<std::string, TaskKind>, Distribution> kernels;
  std::map<std::string, Distribution> launches;
  std::map<LaunchShape, Distribution> launch_shapes;
  /// Only on request. Ascend's numbered collectives go by the name of their operation.
  std::map<std::pair<std::string, std::optional<StepId>>, Nanos> kernels_by_step;
  OperatorTotals operators;

  /// Says which rank all of it came from.
  void attribute_to(Rank rank);
  /// The order of the calls does not matter.
  void merge(NameTotals other);
};

/// All that is kept of a profile: figures per step and per name, and one entry per collective.
struct Digest {
  NameTotals totals;
  NameTable name_table;
  RankSteps by_step;
  /// If the importer has told of the processes.
  std::optional<Standing> standing;
};

struct DigestOptions {
  /// Only what belongs to these steps counts.
  Selection steps;
  bool with_kernels_by_step = false;
  /// Unless it is 0, so many last steps of each capture count, in the place of `steps`.
  std::size_t last_steps = 0;
};

/// What a digest needs of an importer. Memory events may come too.
constexpr Parts kDigestParts = {Part::kAnnotations, Part::kMarkPairs, Part::kNesting,
                                Part::kActivity, Part::kSums};

std::unique_ptr<EventSink> make_digest(Profile& profile, const DigestOptions& options,
                                       Warnings& warnings, ResultSink<Digest> on_digest);

}  // namespace stepwatch

#include "analysis/comm/matching.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <tuple>
#include <utility>

#include "analysis/comm/arrivals.h"
#include "analysis/comm/clocks.h"
#include "analysis/comm/group_inference.h"
#include "analysis/comm/lockstep.h"
#include "analysis/comm/peer_inference.h"
#include "base/disjoint_sets.h"
#include "base/interruption.h"
#include "base/text.h"

namespace stepwatch {
namespace {

bool has_one_a_step(const Series& series) {
  return std::ranges::all_of(series.items(),
                             [](const Series::Item& one) { return one.place.among == 1; });
}

class Matcher {
 public:
  explicit Matcher(const Communication& communication) : communication_(&communication) {
    for (const RankCollectives& rank : communication.ranks)
      matching_.outcomes.push_back(
          Outcomes::packed(std::vector<Outcome>(rank.collectives->size())));
    for (const DeclaredGroup& group : communication.groups) declared_[group.name].push_back(&group);
  }

  Matching run() && {
    for (auto& [kind, by_rank] : sort_by_kind()) {
      check_interruption();
      std::vector<Series> members;
      for (auto& [rank, indices] : by_rank)
        members.emplace_back(*communication_, rank, std::move(indices).unpacked());
      match_kind(communication_->kinds[kind], std::move(members));
    }
    if (!messages_.empty()) match_messages();
    PairClocks pairs(*communication_, matching_);
    matching_.clocks = align_clocks(pairs, communication_->ranks.size());
    measure_arrivals(*communication_, pairs, matching_);
    return std::move(matching_);
  }

 private:
  using State = Outcome::State;

  /// Each rank that has some, with the indices of its collectives.
  using OfKind = std::vector<std::pair<std::uint32_t, PackedRows<std::uint32_t>>>;

  const CollectiveKind& kind_of(Member member) const { return communication_->kind_of(member); }
  void leave(Member member, State state) {
    matching_.outcomes[member.rank].set(member.index, {state});
  }
  void leave(const Series& series, State state) {
    for (const Series::Item& item : series.items()) leave(Member{series.rank(), item.index}, state);
  }

  /// Messages are set aside.
  std::map<std::uint32_t, OfKind> sort_by_kind() {
    std::map<std::uint32_t, OfKind> sorted;
    for (std::uint32_t rank = 0; rank < communication_->ranks.size(); ++rank) {
      check_interruption();
      std::map<std::uint32_t, std::vector<std::uint32_t>> by_kind;
      for (std::uint32_t index = 0; index < matching_.outcomes[rank].size(); ++index) {
        const CollectiveKind& kind = kind_of({rank, index});
        if (kind.timing == Timing::kOnlyQueued) continue;
        if (has_one_partner(kind.operation)) {
          messages_.push_back({{rank, index}, kind.peer});
        } else {
          by_kind[communication_->part({rank, index}).kind].push_back(index);
        }
      }
      for (auto& [kind, indices] : by_kind)
        sorted[kind].emplace_back(rank, PackedRows<std::uint32_t>::packed(std::move(indices)));
    }
    return sorted;
  }

  /// The declared group of this name that has the rank, if there is one.
  const DeclaredGroup* find_declared(const std::string& name, std::uint32_t rank) const {
    const auto found = declared_.find(name);
    if (found == declared_.end()) return nullptr;
    const auto group = std::ranges::find_if(found->second, [&](const DeclaredGroup* one) {
      return one->members.empty() ||
             std::ranges::binary_search(one->members, communication_->ranks[rank].rank);
    });
    return group != found->second.end() ? *group : nullptr;
  }

  /// Ranks are added to it as they are seen, unless it has a list.
  std::uint32_t add_group(const std::string& name, const DeclaredGroup* declared,
                          std::optional<std::int64_t> size) {
    const auto [entry, is_new] = groups_.try_emplace({name, declared});
    if (!is_new) return entry->second;
    // A name may go on with the group's members, to tell it from others of that name.
    Group group{.name = name.substr(0, name.find(" [")), .size = size};
    if (group.name.ends_with(' ')) group.name.pop_back();
    entry->second = static_cast<std::uint32_t>(matching_.groups.size());
    if (declared != nullptr) group = {group.name, declared->members, size, declared->role};
    if (!group.ranks.empty()) {
      group.size = std::ssize(group.ranks);
      entry->second = listed_.try_emplace({group.name, group.ranks}, entry->second).first->second;
    }
    if (entry->second == matching_.groups.size()) matching_.groups.push_back(std::move(group));
    return entry->second;
  }

  void see_in(std::uint32_t group, std::uint32_t rank) {
    std::vector<Rank>& ranks = matching_.groups[group].ranks;
    const Rank number = communication_->ranks[rank].rank;
    const auto place = std::ranges::lower_bound(ranks, number);
    if (place == ranks.end() || *place != number) ranks.insert(place, number);
  }

  void match_kind(const CollectiveKind& kind, std::vector<Series> all) {
    if (kind.group.empty()) return match_unnamed(kind, std::move(all));
    std::map<std::uint32_t, std::vector<Series>> by_group;
    for (Series& series : all) {
      const auto group =
          add_group(kind.group, find_declared(kind.group, series.rank()), kind.group_size);
      by_group[group].push_back(std::move(series));
    }
    for (auto& [group, members] : by_group) {
      shift_together(kind, members);
      add_matches(members, {.group = group, .operation = kind.operation});
    }
  }

  void match_unnamed(const CollectiveKind& kind, std::vector<Series> all) {
    const bool is_bare_send =
        kind.operation == Operation::kOther && contains(kind.name, "SendRecv");
    std::vector<InferredGroup> groups = {{nullptr, std::move(all)}};
    if (kind.timing != Timing::kLengthOnly)
      groups = infer_groups(*communication_, std::move(groups.front().members));
    for (auto& [declared, members] : groups) {
      const auto differs = [&first = members.front()](const Series& one) {
        return one.items().size() != first.items().size();
      };
      // That kernel also runs all-to-all, which every member does equally often.
      if (is_bare_send && std::ranges::any_of(members, differs)) {
        take_as_messages(members);
        continue;
      }
      shift_together(kind, members);
      const bool must_end_together = kind.timing == Timing::kOnDevice &&
                                     is_symmetric(kind.operation) &&
                                     kind.operation != Operation::kAllToAll && !is_bare_send;
      if (must_end_together && !end_together(members)) {
        for (const Series& series : members) leave(series, State::kTimesDiffer);
        continue;
      }
      const auto size = kind.group_size ? kind.group_size : communication_->world_size;
      const std::uint32_t group =
          add_group(declared != nullptr ? declared->name : "", declared, size);
      add_matches(members, {.group = group, .operation = kind.operation, .is_inferred = true});
    }
  }

  void take_as_messages(std::span<const Series> members) {
    for (const Series& series : members) {
      for (const Series::Item& item : series.items())
        messages_.push_back({{series.rank(), item.index}});
    }
  }

  /// Those that cannot be brought in line with the first are left out.
  void shift_together(const CollectiveKind& kind, std::vector<Series>& members) {
    const bool has_true_ends =
        kind.timing == Timing::kOnDevice ||
        (kind.timing == Timing::kOnHost && is_symmetric(kind.operation) && !kind.is_tracked);
    std::vector<Series> kept;
    const std::size_t count = members.size();
    for (Series& series : members) {
      std::optional<std::int64_t> shift = 0;
      if (!kept.empty() && has_true_ends) {
        shift = find_shift(kept.front(), series);
      } else if (!kept.empty() && series.is_only_counted() &&
                 series.items().size() != kept.front().items().size()) {
        shift.reset();
      }
      if (!shift) {
        leave(series, State::kCountsDiffer);
        continue;
      }
      series.shift(*shift);
      kept.push_back(std::move(series));
    }
    if (kept.size() == 1 && count > 1) {
      leave(kept.front(), State::kCountsDiffer);
      kept.clear();
    }
    members = std::move(kept);
  }

  /// `like` has what all the matches share.
  void add_matches(std::span<const Series> all, const Match& like) {
    for (const Series& series : all) see_in(like.group, series.rank());
    const Group& group = matching_.groups[like.group];
    const bool is_message = has_one_partner(like.operation);
    const std::int64_t expected =
        is_message ? 2 : std::max(group.size.value_or(0), std::ssize(group.ranks));
    const auto add = [&](std::span<const Member> members) {
      Match match = like;
      match.first = static_cast<std::uint32_t>(matching_.members.size());
      match.count = static_cast<std::uint32_t>(members.size());
      match.lacks_members =
          std::cmp_less(match.count, expected) || std::ranges::any_of(members, [&](Member one) {
            const StatedWait stated = communication_->part(one).stated;
            return !is_message && (std::cmp_greater(stated.least_members, match.count) ||
                                   (stated.peer && !communication_->index_of(*stated.peer)));
          });
      const bool tells_wait =
          !is_message && match.lacks_members && communication_->part(members.front()).stated.length;
      if (match.count == 1 && (is_message || group.size != 1) && !tells_wait)
        return leave(members.front(), is_message ? State::kCountsDiffer : State::kAlone);
      for (const Member member : members) {
        matching_.outcomes[member.rank].set(
            member.index, {State::kMatched, static_cast<std::uint32_t>(matching_.matches.size())});
        matching_.members.push_back(member);
      }
      matching_.matches.push_back(match);
    };
    line_up(all, add, [&](Member stray) { leave(stray, State::kCountsDiffer); });
  }

  /// In a group of two, the peer is the other one.
  void name_obvious_peers() {
    std::map<std::string_view, std::set<Rank>> seen;
    for (const Message& message : messages_)
      seen[kind_of(message.own).group].insert(communication_->ranks[message.own.rank].rank);
    for (Message& message : messages_) {
      const CollectiveKind& kind = kind_of(message.own);
      const DeclaredGroup* declared = find_declared(kind.group, message.own.rank);
      const std::set<Rank>& senders = seen[kind.group];
      std::vector<Rank> pair;
      if (declared != nullptr && declared->members.size() == 2) {
        pair = declared->members;
      } else if (senders.size() == 2 && (kind.group_size == 2 || communication_->world_size == 2)) {
        pair.assign(senders.begin(), senders.end());
      }
      if (!message.peer && !pair.empty())
        message.peer = pair[pair[0] == communication_->ranks[message.own.rank].rank ? 1 : 0];
    }
  }

  /// Each turn is taken for a collective of all the ring's ranks.
  void match_ring() {
    std::map<std::pair<std::uint32_t, std::uint32_t>, std::vector<std::uint32_t>> indices;
    for (const Message& one : messages_) {
      leave(one.own, State::kPeerUnknown);
      indices[{communication_->part(one.own).kind, one.own.rank}].push_back(one.own.index);
    }
    std::map<std::uint32_t, std::vector<Series>> by_kind;
    for (const auto& [key, of_rank] : indices)
      by_kind[key.first].emplace_back(*communication_, key.second, of_rank);
    for (auto& [index, members] : by_kind) {
      const CollectiveKind& batch = communication_->kinds[index];
      match_kind({.group = batch.group, .name = "SendRecv", .group_size = batch.group_size},
                 std::move(members));
    }
  }

  /// Where no member of a group passes anything on, its messages form no chain. If they all end
  /// together, they are taken for a collective.
  void match_those_that_meet() {
    std::map<std::string_view, std::map<std::uint32_t, std::vector<std::uint32_t>>> by_group;
    for (const Message& one : messages_) {
      if (!one.peer && !kind_of(one.own).group.empty())
        by_group[kind_of(one.own).group][one.own.rank].push_back(one.own.index);
    }
    for (const auto& [name, by_rank] : by_group) {
      std::vector<Series> members;
      for (const auto& [rank, indices] : by_rank)
        members.emplace_back(*communication_, rank, indices);
      if (members.size() < 3 || !std::ranges::all_of(members, has_one_a_step) ||
          !end_together(members))
        continue;
      const CollectiveKind& kind =
          kind_of({members.front().rank(), members.front().items()[0].index});
      if (kind.timing != Timing::kOnDevice || kind.operation == Operation::kExchange) continue;
      match_kind({.group = kind.group, .group_size = kind.group_size}, std::move(members));
    }
    std::erase_if(messages_, [&](const Message& one) {
      return matching_.outcome_of(one.own).state != State::kOnlyQueued && !one.peer &&
             !kind_of(one.own).group.empty();
    });
  }

  /// Ranks that have given one collective the same step.
  DisjointSets join_those_in_step() const {
    DisjointSets sets(communication_->ranks.size());
    for (const Match& match : matching_.matches) {
      const Members members = matching_.members_of(match);
      for (const Member member : members.next()) {
        if (communication_->part(member).step &&
            communication_->part(member).step == communication_->part(members.front()).step)
          sets.join(member.rank, members.front().rank);
      }
    }
    return sets;
  }

  void match_messages() {
    std::ranges::sort(messages_, {},
                      [](const Message& one) { return std::pair(one.own.rank, one.own.index); });
    name_obvious_peers();
    match_those_that_meet();
    if (go_around_a_ring(*communication_, messages_)) return match_ring();
    if (!std::ranges::all_of(messages_, [](const Message& one) { return one.peer.has_value(); })) {
      PairClocks pairs(*communication_, matching_);
      matching_.clocks = align_clocks(pairs, communication_->ranks.size());
      infer_peers(*communication_, matching_, messages_);
    }
    match_by_peers();
  }

  /// The sender, the receiver, whether that is known, and the group that numbers the messages.
  using Channel = std::tuple<std::uint32_t, std::uint32_t, bool, std::string_view>;

  Channel channel_of(Member own, std::uint32_t other) const {
    const Operation operation = kind_of(own).operation;
    const bool is_directed = operation == Operation::kSend || operation == Operation::kReceive;
    const bool is_first = is_directed ? operation == Operation::kSend : own.rank < other;
    const auto group = kind_of(own).is_tracked ? std::string_view(kind_of(own).group) : "";
    return {is_first ? own.rank : other, is_first ? other : own.rank, is_directed, group};
  }

  bool are_numbered(std::uint32_t rank, std::span<const std::uint32_t> indices) const {
    return std::ranges::all_of(indices, [&](std::uint32_t index) {
      return kind_of({rank, index}).is_tracked && communication_->part({rank, index}).sequence;
    });
  }

  void match_by_peers() {
    // The messages of each end.
    std::map<Channel, std::array<std::vector<std::uint32_t>, 2>> channels;
    std::set<Channel> inferred;
    for (const auto& [own, peer, is_inferred] : messages_) {
      const auto other = peer ? communication_->index_of(*peer) : std::nullopt;
      leave(own, peer && !other ? State::kPeerAbsent : State::kPeerUnknown);
      if (!other || *other == own.rank) continue;
      const Channel channel = channel_of(own, *other);
      channels[channel].at(std::get<0>(channel) == own.rank ? 0 : 1).push_back(own.index);
      if (is_inferred) inferred.insert(channel);
    }
    DisjointSets in_step = join_those_in_step();
    for (const auto& [channel, indices] : channels) {
      const auto [from, to, is_directed, group] = channel;
      if (indices[0].empty() || indices[1].empty()) continue;
      const bool by_numbers = are_numbered(from, indices[0]) && are_numbered(to, indices[1]);
      std::vector<Series> ends = {{*communication_, from, indices[0], by_numbers},
                                  {*communication_, to, indices[1], by_numbers}};
      const CollectiveKind& kind = kind_of({from, indices[0].front()});
      // The legs of a batch end too loosely to overrule what collectives have shown.
      if (ends.front().is_only_counted() || in_step.root(from) != in_step.root(to))
        shift_together(kind, ends);
      add_matches(ends, {.group = group_of_message(kind, from, to),
                         .operation = is_directed ? Operation::kSend : Operation::kExchange,
                         .is_inferred = inferred.contains(channel)});
    }
  }

  std::uint32_t group_of_message(const CollectiveKind& kind, std::uint32_t from, std::uint32_t to) {
    if (!kind.group.empty())
      return add_group(kind.group, find_declared(kind.group, from), kind.group_size);
    const auto [entry, is_new] = pairs_.try_emplace(std::minmax(from, to), matching_.groups.size());
    if (is_new) matching_.groups.push_back({.size = 2});
    return entry->second;
  }

  const Communication* communication_;
  Matching matching_;
  std::map<std::string_view, std::vector<const DeclaredGroup*>> declared_;
  std::map<std::pair<std::string, const DeclaredGroup*>, std::uint32_t> groups_;
  std::map<std::pair<std::string, std::vector<Rank>>, std::uint32_t> listed_;
  std::map<std::pair<std::uint32_t, std::uint32_t>, std::uint32_t> pairs_;
  std::vector<Message> messages_;
};

}  // namespace

std::optional<std::uint32_t> Communication::index_of(Rank rank) const {
  const auto found = std::ranges::lower_bound(ranks, rank, {}, &RankCollectives::rank);
  if (found == ranks.end() || found->rank != rank) return std::nullopt;
  return static_cast<std::uint32_t>(found - ranks.begin());
}

Matching match_collectives(const Communication& communication) {
  return Matcher(communication).run();
}

}  // namespace stepwatch

#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "base/pattern.h"
#include "model/profile.h"

namespace stepwatch::recording {

/// What a name makes of the events that carry it.
enum class Role : std::uint8_t {
  kUndefined,
  kPlain,
  kCollective,
  /// As the name of a mark: `X_start` and `X_stop`.
  kPairStart,
  kPairStop,
  /// No name, but the details of a launch.
  kDetails,
};

/// A label slot's content, in the terms of a profile.
struct Meaning {
  NameId domain{};
  NameId name{};
  /// The X of a pair, the operation of a collective, or an index into the profile's details.
  NameId subject{};
  std::uint16_t domain_number = 0;
  Role role = Role::kUndefined;
};

/// Adds the names and threads of recordings to a profile, each once however often it is read.
class Vocabulary {
 public:
  /// The profile may move between passes.
  void write_to(Profile& profile) { profile_ = &profile; }

  Meaning meaning_of(std::uint16_t domain_number, std::string_view domain, std::string_view name);
  ThreadIndex thread(std::int64_t process, std::int64_t id, std::string_view name);

  /// Makes the launches with these names count as ranges too.
  void choose_launches(Patterns names) { chosen_ = std::move(names); }
  /// Empty unless a launch of this name does.
  std::optional<Meaning> as_range(NameId launch) {
    return chosen_.empty() ? std::nullopt : look_up_choice(launch);
  }

 private:
  std::optional<Meaning> look_up_choice(NameId launch);
  NameId intern(std::string_view text);

  Profile* profile_ = nullptr;
  Patterns chosen_;
  std::unordered_map<NameId, std::optional<Meaning>> choices_;
  /// In the order of the profile's details.
  StringPool details_;
  std::map<std::pair<std::int64_t, std::int64_t>, ThreadIndex> threads_;
};

}  // namespace stepwatch::recording

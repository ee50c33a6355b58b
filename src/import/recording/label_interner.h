#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "base/pattern.h"
#include "model/profile.h"

namespace stepwatch::recording {

/// What a name makes of the events that carry it.
enum class LabelRole : std::uint8_t {
  kUndefined,
  kPlain,
  kCollective,
  /// A wait for the operations that other records name.
  kWait,
  /// torch_npu's range around a call of HCCL.
  kLibraryCall,
  /// As the name of a mark: `X_start` and `X_stop`.
  kPairStart,
  kPairStop,
  /// No name, but the details of a launch.
  kDetails,
  kGroup,
};

/// A label slot's content, in the terms of a profile.
struct DecodedLabel {
  NameId domain{};
  NameId name{};
  /// The X of a pair, the operation of a collective, an index into the profile's details or, for a
  /// group or a library's call, a number that the interner knows it by.
  NameId subject{};
  std::uint16_t domain_number = 0;
  LabelRole role = LabelRole::kUndefined;
};

/// Adds the names and threads of recordings to a profile, each once however often it is read.
class LabelInterner {
 public:
  /// Launches with the `chosen` names count as ranges too.
  explicit LabelInterner(Profile& profile, Patterns chosen = {})
      : profile_(&profile), chosen_(std::move(chosen)) {}

  DecodedLabel decode(std::uint16_t domain_number, std::string_view domain, std::string_view name);
  ThreadIndex thread(std::int64_t process, std::int64_t id, std::string_view name);

  /// What the label of a group or of a library's call says.
  const CollectiveId& collective_of(const DecodedLabel& decoded) const {
    return collectives_[index_of(decoded.subject)];
  }

  /// Empty unless a launch of this name counts as a range.
  std::optional<DecodedLabel> as_range(NameId launch) {
    return chosen_.empty() ? std::nullopt : look_up_choice(launch);
  }

 private:
  std::optional<DecodedLabel> look_up_choice(NameId launch);
  DecodedLabel decode_group(std::string_view label);
  std::optional<DecodedLabel> decode_hccl_call(std::string_view name);
  NameId intern(std::string_view text);

  Profile* profile_;
  Patterns chosen_;
  std::unordered_map<NameId, std::optional<DecodedLabel>> choices_;
  /// In the order of the profile's details.
  StringPool details_;
  /// In the order of `collectives_`.
  StringPool collective_labels_;
  std::vector<CollectiveId> collectives_;
  std::size_t members_listed_ = 0;
  std::map<std::pair<std::int64_t, std::int64_t>, ThreadIndex> threads_;
};

}  // namespace stepwatch::recording

#include "import/recording/label_interner.h"

#include "base/text.h"
#include "format/recording.h"
#include "import/groups.h"
#include "import/profile_builder.h"
#include "import/recording/collective_labels.h"
#include "import/recording/launch_details.h"
#include "model/collective_names.h"
#include "model/mark_pairs.h"

namespace stepwatch::recording {

NameId LabelInterner::intern(std::string_view text) {
  return profile_->names.intern(is_valid_utf8(text) ? text : to_valid_utf8(text));
}

DecodedLabel LabelInterner::decode(std::uint16_t domain_number, std::string_view domain,
                                   std::string_view name) {
  if (domain_number == kDetailsDomain) {
    const NameId index = details_.intern(name);
    std::vector<LaunchDetails>& details = profile_->launch_details;
    if (index_of(index) == details.size()) details.push_back(decode_details(name));
    return {.subject = index, .domain_number = domain_number, .role = LabelRole::kDetails};
  }
  if (domain_number == kGroupDomain) return decode_group(name);
  if (const auto call = domain == kCommunicationRange ? decode_hccl_call(name) : std::nullopt)
    return {call->domain, call->name, call->subject, domain_number, call->role};
  const bool is_operation = domain_number == kCollectiveDomain;
  const NameId own = intern(name.empty() ? kUnnamed : name);
  DecodedLabel decoded{.domain = intern(domain.empty() ? "default" : domain),
                       .name = is_operation ? intern(kCommunicationRange) : own,
                       .subject = own,
                       .domain_number = domain_number,
                       .role = is_operation || (domain.empty() && is_collective_range(name))
                                   ? LabelRole::kCollective
                                   : LabelRole::kPlain};
  if (is_operation && name == kWaitLabel) decoded.role = LabelRole::kWait;
  if (!is_operation && is_pair_half(name)) {
    decoded.role = opens_pair(name) ? LabelRole::kPairStart : LabelRole::kPairStop;
    decoded.subject = intern(name_of_pair(name));
  }
  return decoded;
}

DecodedLabel LabelInterner::decode_group(std::string_view label) {
  constexpr std::size_t kMostMembers = std::size_t{1} << 22;
  const NameId index = collective_labels_.intern(label);
  if (index_of(index) == collectives_.size()) {
    GroupLabel group = parse_group(label, kMostMembers - members_listed_);
    members_listed_ += group.members.size();
    collectives_.push_back({.group = intern(group.name), .group_size = group.size});
    profile_->groups.push_back(
        {intern(group.name), std::move(group.members), role_described(group.description)});
  }
  return {.subject = index, .domain_number = kGroupDomain, .role = LabelRole::kGroup};
}

std::optional<DecodedLabel> LabelInterner::decode_hccl_call(std::string_view name) {
  const std::optional<HcclCall> call = parse_hccl_call(name);
  if (!call) return std::nullopt;
  const NameId index = collective_labels_.intern(name);
  if (index_of(index) == collectives_.size()) {
    collectives_.push_back({.operation = intern(name_of(call->operation)),
                            .group = intern(call->group),
                            .bytes = call->bytes});
  }
  return DecodedLabel{.domain = intern(kCommunicationRange),
                      .name = intern(call->function),
                      .subject = index,
                      .role = LabelRole::kLibraryCall};
}

std::optional<DecodedLabel> LabelInterner::look_up_choice(NameId launch) {
  const auto [choice, is_new] = choices_.try_emplace(launch);
  if (is_new && chosen_.found_in(profile_->names[launch])) {
    choice->second = {.domain = intern("default"), .name = launch, .role = LabelRole::kPlain};
    profile_->chosen_names.insert(launch);
  }
  return choice->second;
}

ThreadIndex LabelInterner::thread(std::int64_t process, std::int64_t id, std::string_view name) {
  const auto [entry, is_new] = threads_.try_emplace({process, id}, profile_->threads.size());
  if (is_new) {
    profile_->threads.push_back({process, id, name.starts_with("pt_autograd"), intern(name)});
  }
  return entry->second;
}

}  // namespace stepwatch::recording

#include "import/recording/vocabulary.h"

#include "base/text.h"
#include "import/profile_builder.h"
#include "profile/collective_names.h"
#include "profile/mark_pairs.h"

namespace stepwatch::recording {

NameId Vocabulary::intern(std::string_view text) {
  return profile_->names.intern(is_valid_utf8(text) ? text : to_valid_utf8(text));
}

Meaning Vocabulary::meaning_of(std::uint16_t domain_number, std::string_view domain,
                               std::string_view name) {
  Meaning meaning{.domain = intern(domain.empty() ? "default" : domain),
                  .name = intern(name.empty() ? kUnnamed : name),
                  .domain_number = domain_number,
                  .role = is_collective_range(name) ? Role::kCollective : Role::kPlain};
  if (is_pair_half(name)) {
    meaning.role = opens_pair(name) ? Role::kPairStart : Role::kPairStop;
    meaning.pair = intern(name_of_pair(name));
  }
  return meaning;
}

ThreadIndex Vocabulary::thread(std::int64_t process, std::int64_t id, std::string_view name) {
  const auto [entry, is_new] = threads_.try_emplace({process, id}, profile_->threads.size());
  if (is_new) profile_->threads.push_back({.process = process, .id = id, .name = intern(name)});
  return entry->second;
}

}  // namespace stepwatch::recording

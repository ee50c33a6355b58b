// Records the calls of NVTX clients.

#include <array>
#include <set>
#include <string>

#include "runtime/recorder/api/first_copy.h"
#include "runtime/recorder/events/events.h"
#include "runtime/recorder/events/names.h"
#include "runtime/recorder/inject/client_domains.h"
#include "runtime/recorder/inject/nvtx_abi.h"

namespace stepwatch::recorder::inject::nvtx {
namespace {

/// A name in any of the forms in which NVTX passes one.
class Text {
 public:
  explicit Text(const char* text) noexcept : view_(name_from(text)) {}
  explicit Text(const wchar_t* text) noexcept { encode(text); }
  explicit Text(const Attributes* attributes) noexcept {
    if (attributes == nullptr || attributes->size < sizeof(Attributes)) return;
    const void* message = attributes->message;
    switch (attributes->message_kind) {
      case Message::kNarrow:
      case Message::kRegistered: view_ = name_from(static_cast<const char*>(message)); break;
      case Message::kWide: encode(static_cast<const wchar_t*>(message)); break;
      default: break;
    }
  }
  Text(const Text&) = delete;
  Text& operator=(const Text&) = delete;
  ~Text() = default;

  std::string_view view() const noexcept { return view_; }

 private:
  /// To UTF-8, whatever the host's locale.
  void encode(const wchar_t* text) noexcept {
    constexpr std::array<unsigned, 4> kLeads = {0, 0xc0, 0xe0, 0xf0};
    std::size_t size = 0;
    for (; text != nullptr && *text != 0 && size <= recording::kLongestName; ++text) {
      const auto code = std::min(static_cast<unsigned>(*text), 0x1fffffU);
      unsigned following = 0;
      for (const unsigned limit : {0x80U, 0x800U, 0x10000U}) following += code >= limit ? 1 : 0;
      buffer_[size++] = static_cast<char>(kLeads[following] | code >> (6 * following));
      while (following-- > 0) {
        buffer_[size++] = static_cast<char>(0x80U | (code >> (6 * following) & 0x3fU));
      }
    }
    view_ = name_from(buffer_.data(), size);
  }

  std::string_view view_;
  std::array<char, recording::kLongestName + 4> buffer_;
};

template <class Name>
void mark_in(Domain domain, Name name) {
  mark(domain_of(domain), Text(name).view(), nullptr);
}

template <class Name>
Id start_in(Domain domain, Name name) {
  return start_range(domain_of(domain), Text(name).view(), nullptr);
}

template <class Name>
int push_in(Domain domain, Name name) {
  return push(domain_of(domain), Text(name).view(), nullptr);
}

int pop_in(Domain domain) { return pop(domain_of(domain)); }

/// The handle is a copy of the text that is kept for ever, since NVTX has no way to release it.
template <class Name>
const void* register_string(Domain /*domain*/, Name name) {
  const char* copy = nullptr;
  under_control([&] {
    static auto* const strings = new std::set<std::string>;
    copy = strings->emplace(Text(name).view()).first->c_str();
  });
  return copy;
}

template <class Name>
Domain create(Name name) {
  return create_domain(Text(name).view());
}

template <class Name>
void install_default_domain(const ClientTables& client, Slot<void(Name)> marks,
                            Slot<Id(Name)> starts, Slot<int(Name)> pushes) {
  client.install(marks, [](Name name) { mark_in(nullptr, name); });
  client.install(starts, [](Name name) { return start_in(nullptr, name); });
  client.install(pushes, [](Name name) { return push_in(nullptr, name); });
}

bool install(GetExport get_export) {
  const auto* callbacks = static_cast<const Callbacks*>(get_export(kCallbacksExport));
  if (callbacks == nullptr || callbacks->size < sizeof(Callbacks)) return false;
  const ClientTables client(callbacks->get_table, /*is_zero_success=*/false);
  install_default_domain(client, kMarkEx, kStartEx, kPushEx);
  install_default_domain(client, kMarkA, kStartA, kPushA);
  install_default_domain(client, kMarkW, kStartW, kPushW);
  client.install(kEnd, [](Id id) { end_range(id); });
  client.install(kPop, [] { return pop_in(nullptr); });
  client.install(kDomainMark, mark_in);
  client.install(kDomainStart, start_in);
  client.install(kDomainEnd, [](Domain, Id id) { end_range(id); });
  client.install(kDomainPush, push_in);
  client.install(kDomainPop, pop_in);
  client.install(kRegisterStringA, register_string);
  client.install(kRegisterStringW, register_string);
  client.install(kDomainCreateA, create);
  client.install(kDomainCreateW, create);
  client.install(kDomainDestroy, destroy_domain);
  return true;
}

}  // namespace
}  // namespace stepwatch::recorder::inject::nvtx

/// Runs once for each object that was built with NVTX. Zero is failure.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" STEPWATCH_API int InitializeInjectionNvtx2(
    stepwatch::recorder::inject::nvtx::GetExport get_export) noexcept {
  STEPWATCH_YIELD_TO_FIRST_COPY(InitializeInjectionNvtx2, get_export);
  return get_export != nullptr && stepwatch::recorder::inject::nvtx::install(get_export) ? 1 : 0;
}

#include "import/recording/rendezvous.h"

#include <string_view>

#include "base/text.h"

namespace stepwatch::recording {
namespace {

bool is_local(std::string_view address) {
  return address.starts_with("127.") || is_any_of(address, {"", "localhost", "::1", "0.0.0.0"});
}

bool is_numeric(std::string_view address) {
  return contains(address, ":") || address.find_first_not_of("0123456789.") == std::string::npos;
}

/// The first node may call itself localhost, and others may use its name, its full name or its
/// number.
bool may_be_one_host(std::string_view a, std::string_view b) {
  if (is_local(a) || is_local(b) || is_numeric(a) != is_numeric(b)) return true;
  const auto short_name = [](std::string_view name) {
    return ascii_lowercase(std::string(is_numeric(name) ? name : name.substr(0, name.find('.'))));
  };
  return short_name(a) == short_name(b);
}

}  // namespace

bool contradict(const Rendezvous& a, const Rendezvous& b) {
  return differ(a.id, b.id) || differ(a.port, b.port) ||
         (a.address != b.address && !may_be_one_host(a.address, b.address));
}

bool confirm(const Rendezvous& a, const Rendezvous& b) {
  const bool is_same_store = a.port != 0 && a.port == b.port && a.address == b.address &&
                             (!is_local(a.address) || a.host == b.host);
  return is_same_store || (a.id != 0 && a.id == b.id) ||
         (a.job_step != 0 && a.job_step == b.job_step);
}

void complete(Rendezvous& known, const Rendezvous& other) {
  if (known.host.empty()) known.host = other.host;
  if (known.port == 0) known.port = other.port;
  if (is_local(known.address) && !other.address.empty()) known.address = other.address;
  if (known.id == 0) known.id = other.id;
  if (known.job_step == 0) known.job_step = other.job_step;
  if (known.attempt == 0) known.attempt = other.attempt;
}

}  // namespace stepwatch::recording

#include "runtime/transport/protocol/secret.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "stepwatch/transport.hpp"

namespace stepwatch::transport {

Secret Secret::draw() {
  Secret secret;
  if (getentropy(&secret, sizeof secret) != 0) {
    throw Error(Failure::kUnavailable,
                fmt::format("no random bytes for a secret: {}", std::strerror(errno)));
  }
  return secret;
}

}  // namespace stepwatch::transport

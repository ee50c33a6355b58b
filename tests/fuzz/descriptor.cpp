// What the transport takes from a peer: descriptors and messages.

#include "runtime/transport/protocol/descriptor.h"

#include <string>

#include "base/wire.h"
#include "fuzz.h"
#include "runtime/transport/memory/checksum.h"
#include "runtime/transport/protocol/protocol.h"
#include "stepwatch/transport.hpp"

namespace stepwatch {
namespace {

void check_descriptor(std::string_view bytes) {
  try {
    require(transport::Descriptor::decode(bytes).encode() == bytes);
  } catch (const transport::Error& refusal) {
    require(refusal.failure() == transport::Failure::kBadDescriptor);
  }
}

}  // namespace

void fuzz(std::string_view input) {
  check_descriptor(input);
  // With its checksum, so that what lies behind that is reached.
  const std::string sealed = "swregion\2" + std::string(input);
  check_descriptor(sealed + wire::encode(transport::checksum(sealed)));
  if (const auto message = wire::decode<transport::Message>(input)) {
    require(wire::encode(*message) == input);
  }
  static_cast<void>(wire::decode<transport::Segment>(input));
}

}  // namespace stepwatch

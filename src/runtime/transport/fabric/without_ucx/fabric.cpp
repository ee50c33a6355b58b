#include "runtime/transport/fabric/fabric.h"

#include "stepwatch/transport.hpp"

namespace stepwatch::transport {
namespace {

[[noreturn]] void refuse() {
  throw Error(Failure::kUnavailable,
              "stepwatch was built without UCX: install its headers (libucx-dev) and build again");
}

}  // namespace

std::vector<Device> find_devices() { refuse(); }

std::shared_ptr<Fabric> open_fabric(const std::vector<Device>&) { refuse(); }

}  // namespace stepwatch::transport

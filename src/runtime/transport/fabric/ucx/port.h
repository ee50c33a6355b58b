#pragma once

#include <memory>

#include "runtime/transport/fabric/fabric.h"
#include "runtime/transport/fabric/ucx/context.h"

namespace stepwatch::transport::ucx {

/// A worker of UCX, which listens on the context's devices.
std::unique_ptr<Port> open_port(Context context);

}  // namespace stepwatch::transport::ucx

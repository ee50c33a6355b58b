#pragma once

namespace stepwatch::transport::ucx {

/// Keeps the host's other users out of the shared memory of the UCX that `handle` has loaded, for
/// good. False if that could not be done.
///
/// UCX has no setting for it, so three of its calls into libc are redirected. Changing a segment's
/// mode afterwards would be too late: whoever has attached it by then keeps it.
bool keep_other_users_out(void* handle);

}  // namespace stepwatch::transport::ucx

#pragma once

#include <string_view>

namespace stepwatch::transport::ucx {

/// Has the loaded library that holds the address `inside` call `replacement` wherever it called the
/// function `name` of another. No other library is affected. False if that could not be done.
bool redirect_import(const void* inside, std::string_view name, void* replacement);

}  // namespace stepwatch::transport::ucx

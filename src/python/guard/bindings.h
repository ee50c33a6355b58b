#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <algorithm>
#include <chrono>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "python/common/gil.h"

namespace stepwatch::python {

namespace nb = nanobind;

using WithoutGil = nb::call_guard<ReleasedGil>;

inline std::string_view view_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }
inline nb::bytes bytes_of(std::string_view text) { return nb::bytes(text.data(), text.size()); }

/// The view holds on to `block`.
inline nb::object memoryview_of(std::span<std::byte> bytes, std::shared_ptr<void> block) {
  using Block = std::shared_ptr<void>;
  const nb::capsule owner(new Block(std::move(block)),
                          [](void* held) noexcept { delete static_cast<Block*>(held); });
  using View = nb::ndarray<nb::memview, std::uint8_t, nb::ndim<1>>;
  return nb::cast(View(bytes.data(), {bytes.size()}, owner));
}

/// Infinity becomes a few decades, and NaN nothing.
inline std::chrono::nanoseconds duration_of(double seconds) {
  const std::chrono::duration<double> limited(seconds > 0 ? std::min(seconds, 1e9) : 0);
  return std::chrono::duration_cast<std::chrono::nanoseconds>(limited);
}

void bind_transport(nb::module_& module);
void bind_guard(nb::module_& module);
void bind_mirror(nb::module_& module);

}  // namespace stepwatch::python

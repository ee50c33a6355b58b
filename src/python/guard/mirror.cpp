#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <bit>

#include "python/guard/bindings.h"
#include "runtime/guard/mirror_slot.h"

namespace stepwatch::python {
namespace {

using guard::MirrorSlot;

/// Made once and used in every step, since converting thousands of parts takes time.
struct MirrorLayout {
  /// Each has an address, a size and an offset.
  explicit MirrorLayout(
      const std::vector<std::tuple<std::uintptr_t, std::size_t, std::size_t>>& given) {
    for (const auto& [address, size, offset] : given)
      parts.push_back({{std::bit_cast<const std::byte*>(address), size}, offset});
  }

  std::vector<MirrorSlot::Part> parts;
};

}  // namespace

void bind_mirror(nb::module_& module) {
  nb::class_<MirrorLayout>(module, "MirrorLayout")
      .def(nb::init<const std::vector<std::tuple<std::uintptr_t, std::size_t, std::size_t>>&>());
  nb::class_<MirrorSlot>(module, "MirrorSlot")
      .def(nb::init<std::string>())
      .def("stamp", &MirrorSlot::stamp)
      .def("checksum", &MirrorSlot::checksum)
      .def("view", [](const MirrorSlot& self) { return memoryview_of(self.bytes(), self.share()); })
      .def("clear", &MirrorSlot::clear, WithoutGil())
      .def(
          "fill", [](MirrorSlot& self, const MirrorLayout& layout) { self.fill(layout.parts); },
          WithoutGil())
      .def("commit", &MirrorSlot::commit)
      .def("seal", &MirrorSlot::seal, WithoutGil())
      .def("is_intact", &MirrorSlot::is_intact, WithoutGil());
}

}  // namespace stepwatch::python

#include "stepwatch/transport.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <bit>

#include "python/guard/bindings.h"

namespace stepwatch::python {
namespace {

using namespace transport;
using Clock = std::chrono::steady_clock;

nb::object exception_for(const Error& error) {
  // A peer's host name is in the message, and can be any bytes.
  return nb::module_::import_("stepwatch.transport._errors")
      .attr("make")(static_cast<int>(error.failure()), bytes_of(error.what()));
}

void translate(const std::exception_ptr& thrown, void*) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const nb::object exception = exception_for(error);
    PyErr_SetObject(exception.type().ptr(), exception.ptr());
  }
}

std::span<std::byte> span_at(std::uintptr_t address, std::size_t size) {
  return {std::bit_cast<std::byte*>(address), size};
}

std::uintptr_t address_of(nb::handle view) {
  if (!PyMemoryView_Check(view.ptr())) throw nb::type_error("a memoryview is needed");
  return std::bit_cast<std::uintptr_t>(PyMemoryView_GET_BUFFER(view.ptr())->buf);
}

/// The Python region keeps `function` alive for as long as it is open.
template <class Byte>
std::function<void(std::size_t, std::span<Byte>)> copier(nb::handle function) {
  if (function.is_none()) return {};
  return [function](std::size_t offset, std::span<Byte> host) {
    const nb::gil_scoped_acquire gil;
    try {
      // Always writable, since PyTorch warns of any other buffer.
      auto* bytes = reinterpret_cast<char*>(const_cast<std::byte*>(host.data()));
      function(offset, nb::steal(PyMemoryView_FromMemory(bytes, std::ssize(host), PyBUF_WRITE)));
    } catch (const nb::python_error& error) {
      throw std::runtime_error(nb::repr(error.value()).c_str());
    }
  };
}

nb::object buffer_of(const Region& region) {
  if (region.share() == nullptr) return nb::none();
  return memoryview_of({region.data(), region.size()}, region.share());
}

using GivenPiece =
    std::tuple<const Region*, nb::bytes, std::size_t, std::size_t, std::optional<std::size_t>>;

Transfer start(Worker& worker, const std::vector<GivenPiece>& given, bool is_write, bool verify) {
  std::vector<Piece> pieces;
  for (const auto& [local, remote, local_offset, remote_offset, size] : given) {
    pieces.push_back({local, view_of(remote), local_offset, remote_offset, size});
  }
  const ReleasedGil release;
  return is_write ? worker.write(pieces, Verify{verify}) : worker.read(pieces, Verify{verify});
}

/// Returns when all are over or the time is up. On Ctrl-C, it cancels them and throws.
void sit_out(const std::vector<Transfer>& transfers, Duration timeout) {
  const Clock::time_point deadline = Clock::now() + timeout;
  for (const Transfer& transfer : transfers) {
    while (!transfer.is_over() && Clock::now() < deadline) {
      {
        const ReleasedGil release;
        transfer.is_over(
            std::min<Duration>(deadline - Clock::now(), std::chrono::milliseconds(50)));
      }
      if (PyErr_CheckSignals() == 0) continue;
      nb::python_error interruption;
      {
        const ReleasedGil release;
        Worker::wait(transfers, {}, [](std::size_t, const Error&) { return true; });
      }
      throw std::move(interruption);
    }
  }
}

void wait(const std::vector<Transfer>& transfers, double timeout, nb::handle forgive) {
  sit_out(transfers, duration_of(timeout));
  const ReleasedGil release;
  Worker::wait(transfers, {}, [&](std::size_t index, const Error& error) {
    const nb::gil_scoped_acquire gil;
    return nb::cast<bool>(forgive(index, exception_for(error)));
  });
}

void bind_memory(nb::module_& module) {
  module.def("address_of", address_of);
  nb::class_<Region>(module, "Region")
      .def("address", [](const Region& self) { return std::bit_cast<std::uintptr_t>(self.data()); })
      .def("size", &Region::size)
      .def("descriptor", [](const Region& self) { return bytes_of(self.descriptor()); })
      .def("view", buffer_of)
      .def("close", &Region::close, WithoutGil());
  nb::class_<Arena>(module, "Arena")
      .def("allocate", &Arena::allocate, WithoutGil())
      .def("free_bytes", &Arena::free_bytes)
      .def("numa_node", &Arena::numa_node);
}

void bind_worker(nb::module_& module) {
  nb::class_<Worker>(module, "Worker")
      .def("__init__",
           [](Worker* self, std::string transport, std::vector<std::string> interfaces,
              std::uintptr_t staging, std::size_t staging_size) {
             const ReleasedGil release;
             new (self) Worker(
                 {std::move(transport), std::move(interfaces), span_at(staging, staging_size)});
           })
      .def("devices", &Worker::devices)
      .def("connection",
           [](Worker& self, const nb::bytes& descriptor, double timeout) {
             const std::string_view bytes = view_of(descriptor);
             const ReleasedGil release;
             const auto [transport, devices, reason] = self.connection(bytes, duration_of(timeout));
             return std::tuple(transport, devices, reason);
           })
      .def(
          "register_memory",
          [](Worker& self, std::uintptr_t address, std::size_t size, bool is_writable) {
            const std::span bytes = span_at(address, size);
            return is_writable ? self.register_memory(bytes)
                               : self.register_memory(std::as_bytes(bytes));
          },
          WithoutGil())
      .def(
          "register_device",
          [](Worker& self, std::uintptr_t address, std::size_t size, nb::handle to_host,
             nb::handle to_device, std::string kind) {
            DeviceAccess access{copier<std::byte>(to_host), copier<const std::byte>(to_device),
                                std::move(kind)};
            const ReleasedGil release;
            return self.register_device(std::bit_cast<void*>(address), size, std::move(access));
          },
          nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg())
      .def(
          "arena",
          [](Worker& self, std::size_t size, bool register_whole, std::optional<int> numa_node) {
            return self.arena(size, {register_whole, numa_node});
          },
          nb::arg(), nb::arg(), nb::arg().none(), WithoutGil())
      .def("start", start)
      .def("close", &Worker::close, WithoutGil());
}

}  // namespace

void bind_transport(nb::module_& module) {
  nb::register_exception_translator(translate);
  module.def("available", [](const std::vector<std::string>& interfaces) {
    nb::list list;
    for (const auto& [name, devices, obstacle] : available(interfaces)) {
      list.append(nb::make_tuple(name, devices, obstacle));
    }
    return list;
  });
  bind_memory(module);
  bind_worker(module);
  nb::class_<Transfer>(module, "Transfer")
      .def("is_over", [](const Transfer& self) { return self.is_over(); })
      .def("error",
           [](const Transfer& self) {
             const std::optional<Error> error = self.error();
             return error ? exception_for(*error) : nb::none();
           })
      .def("cancel", &Transfer::cancel, WithoutGil());
  module.def("wait", wait);
}

}  // namespace stepwatch::python

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/set.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <bit>

#include "python/guard/bindings.h"
#include "runtime/guard/guarded_memory.h"
#include "runtime/guard/host_vote.h"
#include "runtime/guard/plan.h"
#include "runtime/guard/scans.h"
#include "runtime/guard/standstill.h"
#include "runtime/guard/state_copy.h"
#include "runtime/transport/memory/checksum.h"
#include "runtime/transport/protocol/process.h"

namespace stepwatch::python {
namespace {

using namespace guard;

void bind_faults(nb::module_& module) {
  nb::enum_<Cause>(module, "Cause")
      .value("failed_copy", Cause::kFailedCopy)
      .value("drill", Cause::kDrill)
      .value("sigbus", Cause::kSigbus)
      .value("suspect_memory", Cause::kSuspectMemory)
      .value("uce", Cause::kUce)
      .value("poisoned_page", Cause::kPoisonedPage)
      .value("hbm_ecc", Cause::kHbmEcc)
      .value("reported", Cause::kReported)
      .value("corrupted", Cause::kCorrupted)
      .value("sticky_device_error", Cause::kStickyDeviceError)
      .value("replicas_differ", Cause::kReplicasDiffer)
      .value("force_stop", Cause::kForceStop)
      .value("link_error", Cause::kLinkError)
      .value("terminated", Cause::kTerminated)
      .value("exception", Cause::kException)
      .value("process_lost", Cause::kProcessLost)
      .value("hang", Cause::kHang);
  nb::enum_<Age>(module, "Age")
      .value("fresh", Age::kFresh)
      .value("stale", Age::kStale)
      .value("unknown", Age::kUnknown);
  module.def("is_memory_fault", is_memory_fault);
  module.def("is_interruption", is_interruption);
  module.def("needs_time_test", needs_time_test);
  module.def("decode_exception",
             [](const nb::bytes& text) { return decode_exception(view_of(text)); });
  module.def("decode_error_time",
             [](const nb::bytes& text) { return decode_error_time(view_of(text)); });
  module.def("age_of",
             [](Micros error, Micros start, Micros end) { return age_of(error, {start, end}); });
  module.def("host_time", host_time);

  nb::class_<BusError>(module, "BusError")
      .def_ro("cause", &BusError::cause)
      .def_ro("address", &BusError::address)
      .def_ro("time", &BusError::time);
  nb::class_<GuardedMemory>(module, "GuardedMemory")
      .def(nb::init<>())
      .def("guard", &GuardedMemory::guard)
      .def("touch", &GuardedMemory::touch)
      .def("has_fault", &GuardedMemory::has_fault)
      .def("take", &GuardedMemory::take);
}

void bind_plan(nb::module_& module) {
  nb::enum_<Action>(module, "Action")
      .value("repair", Action::kRepair)
      .value("restore", Action::kRestore)
      .value("roll_back", Action::kRollBack)
      .value("save_and_stop", Action::kSaveAndStop)
      .value("stop", Action::kStop);
  nb::enum_<Reason>(module, "Reason")
      .value("time_unknown", Reason::kTimeUnknown)
      .value("stale_error", Reason::kStaleError)
      .value("no_healthy_replica", Reason::kNoHealthyReplica)
      .value("replicas_differ", Reason::kReplicasDiffer)
      .value("sticky_device_error", Reason::kStickyDeviceError)
      .value("keeps_faulting", Reason::kKeepsFaulting)
      .value("exception", Reason::kException)
      .value("process_lost", Reason::kProcessLost)
      .value("hang", Reason::kHang)
      .value("terminated", Reason::kTerminated)
      .value("second_fault", Reason::kSecondFault)
      .value("failed_copy", Reason::kFailedCopy);
  nb::class_<Report>(module, "Report")
      .def(nb::init<Rank, Cause, Age, bool, int, StepId, bool, StepId>());
  nb::class_<Plan>(module, "Plan")
      .def_ro("action", &Plan::action)
      .def_ro("reason", &Plan::reason)
      .def_ro("causes", &Plan::causes)
      .def_ro("damaged", &Plan::damaged)
      .def_ro("donors", &Plan::donors)
      .def_ro("avoids_transport", &Plan::avoids_transport)
      .def_ro("checkpoint", &Plan::checkpoint)
      .def_ro("trusted_until", &Plan::trusted_until)
      .def_ro("version", &Plan::version);
  module.def("make_plan", [](const std::vector<Report>& reports, std::vector<Rank> replica_sets,
                             int round, bool is_broken) {
    return make_plan(reports, {std::move(replica_sets), round, is_broken});
  });
  module.attr("NO_RANK") = kNoRank;
  module.attr("MOST_FAULTS_IN_STEP") = kMostFaultsInStep;
}

void bind_standstill(nb::module_& module) {
  nb::enum_<Place>(module, "Place")
      .value("silent", Place::kSilent)
      .value("elsewhere", Place::kElsewhere)
      .value("collective", Place::kCollective)
      .value("vote", Place::kVote);
  nb::class_<Count>(module, "Count").def(nb::init<std::int64_t, std::int64_t>());
  nb::class_<Position>(module, "Position").def(nb::init<Place, std::map<std::string, Count>>());
  nb::class_<Root>(module, "Root")
      .def_ro("ranks", &Root::ranks)
      .def_ro("is_certain", &Root::is_certain);
  module.def("find_root", [](const std::vector<Position>& ranks) { return find_root(ranks); });
}

void copy_from_offers(transport::Worker& worker,
                      const std::vector<const transport::Region*>& regions,
                      const std::vector<std::vector<nb::bytes>>& given, double timeout) {
  std::vector<Offer> offers;
  for (const auto& descriptors : given) {
    Offer& offer = offers.emplace_back();
    for (const nb::bytes& descriptor : descriptors) offer.emplace_back(view_of(descriptor));
  }
  const ReleasedGil release;
  copy_from_donors(worker, regions, offers, duration_of(timeout));
}

}  // namespace

void bind_guard(nb::module_& module) {
  bind_faults(module);
  bind_plan(module);
  bind_standstill(module);
  nb::class_<HostVote>(module, "HostVote")
      .def(nb::init<const std::string&, std::size_t, std::size_t>())
      .def("cast", &HostVote::cast)
      .def(
          "result",
          [](const HostVote& vote, double limit) { return vote.result(duration_of(limit)); },
          WithoutGil())
      .def("has_died", &HostVote::has_died)
      .def("break_off", &HostVote::break_off);
  module.def("host_key", [] {
    const transport::Process process = transport::Process::current();
    return transport::checksum(process.host + '\n' + process.boot) >> 1;
  });
  module.def("copy_from_donors", copy_from_offers);
  module.def("join_ranges", [](const std::vector<GuardedMemory::Range>& ranges) {
    std::string joined;
    for (const auto& [begin, end] : ranges)
      joined.append(std::bit_cast<const char*>(begin), end - begin);
    return bytes_of(joined);
  });
  module.def("are_finite", [](const std::vector<std::pair<std::uintptr_t, std::size_t>>& arrays) {
    return std::ranges::all_of(arrays, [](const auto& array) {
      return are_finite({std::bit_cast<const float*>(array.first), array.second});
    });
  });
  module.def("checksum", [](std::uintptr_t address, std::size_t size, std::uint64_t seed) {
    return transport::checksum({std::bit_cast<const std::byte*>(address), size}, seed);
  });
}

}  // namespace stepwatch::python

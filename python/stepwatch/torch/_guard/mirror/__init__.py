"""The mirror: versions of each rank's state in host memory, for state that has no replica.

Before each step a rank copies its state into a file in its host's memory, which is all that holds
the step up. A CUDA device does even that beside the step. While the step runs, a thread takes the
checksum, and a rank on another host, the holder, copies the version into that host's memory. Both
end before the vote, so version N is whole everywhere before any rank overwrites version N-1.

A fault of a device is repaired from the rank's own host. The holder's copy is for a host that is
lost, a rank that is restarted elsewhere, and a version that fails its checksum. Within one host, a
second copy would be lost together with the first, so there is none.

    mirror          taking, keeping and dropping versions
    versions        a version's bytes
    device_copy     getting them out of a device
    holders         the copy to another host
    finding         which version all ranks can have, and getting it to them
    arena, janitor  a host's folder; removing it when nobody comes back for it
"""

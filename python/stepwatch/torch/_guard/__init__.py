"""The guard: repairs a rank after a fault, from its replicas or from a mirror in host memory.

This package is the glue between PyTorch and src/runtime/guard, which judges faults and makes the
plan. It assumes that every rank makes the same calls of its `Guard`, that only the guard updates
the weights, and that a step can run again from the state that it began with.

A rank with a fault posts a report in the job's store, and votes with that report's number. The
greatest number tells all ranks which reports to read, and each makes the same plan of them. Votes
go through shared memory within a host, and a gloo group of their own between hosts. So they work
without the device, and cannot be mistaken for a collective of the step. One vote comes before the
update. The second, after it, keeps a damaged rank's weights from reaching the user's loop.

A victim has to issue the rest of the step's collectives, or its peers would wait out their
time-out. Sending zeros for DDP's buckets would miss accumulation, FSDP and the user's own calls. So
the step runs again, while a kernel in PyTorch's dispatcher skips as many collectives as each group
had issued. If that fails, the rank closes its process groups, and each rank that notices does the
same. On Ascend that cannot work, and all ranks stop their devices instead.

    guard, assembly, adapters/      the interface; putting it together; Accelerate and the Trainer
    stepper, training               the order of a step; its two halves
    shared_state, own_state         what comes from a donor; what comes from a snapshot
    feed, user_loop                 the batches of `loader=`; checks on a loop that fetches its own
    updates, accelerate             letting nobody else step the optimizer; Accelerate's wrappers
    faults, report, incident        judging a rank's faults; what it tells; what all have told
    communicator, channel           votes and the store; messages between two ranks
    recovery, stopping, ascend      carrying out the plan; ending the job; restarting the NPUs
    replicas, reruns, watchdog      finding corrupt state, a wrong result, and a hang
    state_copy                      the copy from one rank to another
    mirroring, mirror/              whether there is a mirror; the mirror
    saving, resuming                what is saved when; which checkpoint is resumed
    mirror_resuming, identity       when the mirror is resumed instead; what tells two runs apart
    progress, checkpoint_history    going to another step; those that the job can go back to
    checkpoints, checkpoint_files   the folder; its files
    plain, background               pickles that run no code; threads
    drill, termination              rehearsed faults; time for a last checkpoint after SIGTERM
    private, fsdp, pipelines        the private calls of PyTorch
"""

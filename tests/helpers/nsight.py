"""Writes Kineto events as Nsight Systems exports them."""

import sqlite3
from contextlib import closing

SCHEMA = """
CREATE TABLE StringIds (id INTEGER PRIMARY KEY, value TEXT);
CREATE TABLE CUPTI_ACTIVITY_KIND_KERNEL
  (start, end, deviceId, streamId, correlationId, globalPid, demangledName);
CREATE TABLE CUPTI_ACTIVITY_KIND_RUNTIME (start, end, globalTid, correlationId, nameId);
CREATE TABLE NVTX_EVENTS
  (start, end, eventType, text, globalTid, domainId, textId, jsonText, binaryData);
CREATE TABLE NVTX_PAYLOAD_SCHEMA_ENTRIES (schemaId, name, offset);
INSERT INTO NVTX_PAYLOAD_SCHEMA_ENTRIES VALUES
  (7, 'NCCL communicator ID', NULL), (7, 'No. of ranks', 8), (7, 'Rank', 12);
"""


def global_id(rank, thread=0):
    """Process ids fall as ranks rise, so that only the devices tell their order."""
    return 1 << 48 | (900 - rank) << 24 | thread


def write_export(path, ranks):
    """An annotation's arguments may give its `type`, `domain`, `json` and `blob`."""
    strings = {}
    path.parent.mkdir(exist_ok=True)
    with closing(sqlite3.connect(path)) as database, database:
        database.executescript(SCHEMA)

        def add(table, *row):
            database.execute(f"INSERT INTO {table} VALUES ({','.join('?' * len(row))})", row)

        def string(text):
            return strings.setdefault(text, len(strings))

        for rank, events in enumerate(ranks):
            for event in events:
                name, args, thread = event["name"], event["args"], global_id(rank, event["tid"])
                end = None if event["dur"] is None else 1000 * (event["ts"] + event["dur"])
                time, correlation = (1000 * event["ts"], end), args.get("correlation")
                if event["cat"] == "kernel":
                    place = (rank, event["tid"], correlation, global_id(rank))
                    add("CUPTI_ACTIVITY_KIND_KERNEL", *time, *place, string(name))
                elif event["cat"] == "cuda_runtime":
                    call = string(name + "_v7000")
                    add("CUPTI_ACTIVITY_KIND_RUNTIME", *time, thread, correlation, call)
                else:
                    where = (args.get("type", 59), name, thread, args.get("domain", 0), None)
                    add("NVTX_EVENTS", *time, *where, args.get("json"), args.get("blob"))
        for text, number in strings.items():
            add("StringIds", number, text)
    return path

"""A stand-in for an MSTX client, which loads its tool as the vendor's headers do."""

import os
from ctypes import (
    CDLL,
    CFUNCTYPE,
    POINTER,
    RTLD_GLOBAL,
    Structure,
    addressof,
    c_char_p,
    c_int,
    c_uint,
    c_uint32,
    c_uint64,
    c_void_p,
)

# A pointer that a client has left uninitialised.
GARBAGE = 0xDEAD0008


class Span(Structure):
    _fields_ = (("device", c_uint32), ("address", c_void_p), ("bytes", c_uint64))


class Heap(Structure):
    _fields_ = (("usage", c_int), ("type", c_int), ("span", POINTER(Span)))


class Regions(Structure):
    _fields_ = (
        ("heap", c_void_p),
        ("type", c_int),
        ("count", c_uint64),
        ("spans", POINTER(Span)),
        ("handles", c_void_p),
    )


class Reference(Structure):
    _fields_ = (("kind", c_int), ("value", c_void_p))


class Releases(Structure):
    _fields_ = (("count", c_uint64), ("references", POINTER(Reference)))


CALLS = {
    "mark": (1, 1, None, c_char_p, c_void_p),
    "start": (1, 2, c_uint64, c_char_p, c_void_p),
    "end": (1, 3, None, c_uint64),
    "create": (2, 1, c_void_p, c_char_p),
    "destroy": (2, 2, None, c_void_p),
    "mark_in": (2, 3, None, c_void_p, c_char_p, c_void_p),
    "start_in": (2, 4, c_uint64, c_void_p, c_char_p, c_void_p),
    "end_in": (2, 5, None, c_void_p, c_uint64),
    "heap_register": (3, 1, c_void_p, c_void_p, POINTER(Heap)),
    "heap_unregister": (3, 2, None, c_void_p, c_void_p),
    "register": (3, 3, None, c_void_p, POINTER(Regions)),
    "unregister": (3, 4, None, c_void_p, POINTER(Releases)),
}


class Client:
    def __init__(self, sizes=(5, 6, 6)):
        self.slots = {module: (c_void_p * size)() for module, size in enumerate(sizes, 1)}
        tables = {
            module: (c_void_p * len(slots))(
                None, *(addressof(slots) + 8 * i for i in range(1, len(slots)))
            )
            for module, slots in self.slots.items()
        }

        @CFUNCTYPE(c_int, c_int, POINTER(c_void_p), POINTER(c_uint))
        def get_table(module, table, size):
            if module not in tables:
                return 1
            table[0], size[0] = addressof(tables[module]), len(tables[module])
            return 0

        # Without the variable, it looks among the global symbols.
        assert CDLL(os.environ.get("MSTX_INJECTION_PATH")).InitInjectionMstx(get_table) == 0

    def __getattr__(self, name):
        module, slot, *signature = CALLS[name]
        return CFUNCTYPE(*signature)(self.slots[module][slot])


def load_cann():
    """Loads the stand-in for libprofapi.so. Returns a function that starts MSPTI, which prints."""
    programs = os.environ["PROGRAMS"]
    profapi = CDLL(f"{programs}/profapi/libprofapi.so", RTLD_GLOBAL)
    mspti = CDLL(f"{programs}/cann_mspti/libmspti.so")
    return lambda: profapi.ProfRegisterMstxFunc(mspti.fake_attach, 1)

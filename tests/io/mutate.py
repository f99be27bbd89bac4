"""Reads damaged copies of every specimen, and prints what became of them as lines of JSON.

For a longer search than the test's: python -m tests.io.mutate COPIES SEED [PART OF A NAME]
"""

import collections
import json
import random
import re
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

from pointops import InputError, io
from tests.io import specimens

WORDS = [b"0", b"-1", b"65536", b"999999999", b"9" * 30, b"9" * 5000, b"1e999", b"nan", b"", b"[]"]
INTEGERS = [b"\0\0\0\0", b"\xff\xff\xff\xff", b"\xff\xff\xff\x7f", b"\x7f\xff", b"\xff\x7f"]
INTEGERS += [b"\1\0\x80\x7f"]  # a signalling NaN


def mutated(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 4])):
        reach = rng.choice([40, 400, len(data)])  # headers come first
        at, length = rng.randrange(min(reach, len(data)) + 1), rng.randint(1, 16)
        match rng.choice(["byte", "byte", "integer", "word", "noise", "drop", "repeat", "cut"]):
            case "byte":
                data[at : at + 1] = rng.randbytes(1)
            case "integer":
                integer = rng.choice(INTEGERS)
                data[at : at + len(integer)] = integer
            case "word" if words := list(re.finditer(rb"[\w.]+", data[:reach])):
                data[slice(*rng.choice(words).span())] = rng.choice(WORDS)
            case "noise":
                data[at : at + length] = rng.randbytes(length)
            case "drop":
                del data[at : at + length]
            case "repeat":
                data[at:at] = data[at : at + length]
            case "cut":
                del data[at:]
    if data.startswith(b"\x89PNG") and rng.random() < 0.5:
        return with_right_checksums(bytes(data))
    return bytes(data)


def with_right_checksums(png):
    """Lets the damage reach the decoder."""
    parts, at = [png[:8]], 8
    while at + 12 <= len(png):
        end = at + 8 + int.from_bytes(png[at : at + 4], "big")
        parts.append(specimens.png_chunk(png[at + 4 : at + 8], png[at + 8 : end]))
        at = end + 4
    return b"".join(parts)


def every_specimen():
    """The name, the content and the readers of each."""
    for name, data in specimens.images().items():
        yield name, data, [io.read_frame, partial(io.read_depth, allow_8_bits=True)]
    for name, data in specimens.clouds().items():
        yield name, data, [partial(io.read_cloud, columns=6, mapped=x) for x in (False, True)]
    for name, data in specimens.cameras().items():
        yield name, data, [partial(io.read_intrinsics, shape=(30, 40))]


def outcome(read, path):
    try:
        read(path)
    except InputError as error:
        message = str(error)
        is_clear = message.startswith(str(path)) and message.isprintable() and len(message) < 500
        return "declined" if is_clear else f"unclear: {message[:300]!r}"
    except Exception as error:
        return repr(error)[:300]
    return "read"


def peak_megabytes():
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) // 1024


def main(copies, seed, only=""):
    warnings.showwarning = lambda message, *_: print("warning:", message, file=sys.stderr)
    warnings.simplefilter("always")
    start = peak_megabytes()
    with tempfile.TemporaryDirectory() as folder:
        for name, data, readers in every_specimen():
            if only not in name:
                continue
            path, rng, outcomes = Path(folder, name), random.Random(f"{seed} {name}"), []
            path.write_bytes(data)
            whole = outcome(readers[0], path)
            for _ in range(int(copies)):
                path.write_bytes(mutated(data, rng))
                outcomes += [outcome(read, path) for read in readers]
            report = {"name": name, "whole": whole, "damaged": collections.Counter(outcomes)}
            print(json.dumps(report | {"megabytes": peak_megabytes() - start}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Whatever a file holds, reading it ends soon, with a sound dataset or a ValueError."""

import bz2
import gzip
import io
import tarfile
import time
import warnings
import zipfile

import numpy as np
import pytest
from datasets import samples
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import gemmviz as gv
from gemmviz.datasets.export import write_csv
from gemmviz.datasets.readers import source

seeded = settings(
    derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
AWKWARD = [
    *',;\t|"\n\r #{}[]():-.0e±x\0\x1b\ufeff²٣', "  ", "1,024", "1e999", "1e-999", "9" * 5000, "nan", " ms",
    "m,n,k,time\n", "time,", "batch,", "tile,", "shape,", "gpu,", "Problem ID:", "CSV Results:",
    "null", '"\\ud800"',
]  # fmt: skip
edits = st.lists(
    st.tuples(st.integers(0, 10**6), st.integers(0, 12), st.sampled_from(["", *AWKWARD])), max_size=6
)
hints = st.fixed_dictionaries({}, optional={"unit": st.just("ms"), "decimal": st.sampled_from(".,")})


def check(read, contents, **hints):
    began = time.process_time()
    try:
        with warnings.catch_warnings(action="error"):
            warnings.simplefilter("ignore", UserWarning)
            runs = read(contents, shape=(8, 8, 8), **hints)
    except ValueError as error:
        assert type(error) is ValueError and str(error).endswith(".")
        assert "mine" in str(error) or str(error).startswith("Line")  # ours, and not a library's
    else:
        good = runs.status.values == "ok"
        assert all((runs[name].values[good] > 0).all() for name in ("m", "n", "k", "batch", "time"))
        assert np.isfinite(runs.time.values[good]).all() and all(runs.reason.values[~good])
    assert time.process_time() - began < 5


def edited(contents, changes):
    for place, length, text in changes:
        place %= len(contents) + 1
        contents = contents[:place] + text.encode() + contents[place + length :]
    return contents


@pytest.mark.parametrize("name", samples.EVERY_FORMAT)
@seeded
@given(edits, hints)
def test_damaged_text(read, name, changes, hints):
    check(read, edited(samples.EVERY_FORMAT[name].encode(), changes), **hints)


@pytest.fixture
def containers(read, tmp_path):
    write_csv(read(samples.delimited()), tmp_path / "exported")
    packed = gzip.compress(samples.delimited().encode(), mtime=0)
    return [packed, samples.workbook(a=samples.TABLE), (tmp_path / "exported").read_bytes()]


@seeded
@given(edits)
def test_damaged_archives_workbooks_and_exports(read, containers, changes):
    for contents in containers:
        check(read, edited(contents, changes))


@seeded
@given(
    st.binary(), st.lists(st.lists(st.sampled_from(AWKWARD) | st.text(max_size=5), max_size=9), max_size=5)
)
def test_noise(read, noise, rows):
    check(read, noise)
    header = ["m", "n", "k", "time_ms", "config", "tile", "dtype", "energy", "gpu"]
    check(read, samples.delimited([header, *([1, 2, 3, 4, *row[:5]] for row in rows), *rows]))


WORDS = [
    *"mnktpbslwj/()[]%_ ",
    *"time power energy ms size tile gpu per total iters unit batch config".split(),
]


@settings(seeded, max_examples=200)
@given(st.lists(st.lists(st.sampled_from(WORDS), max_size=4).map(" ".join), max_size=5), st.booleans())
def test_any_header(read, titles, sized):
    header = ["m", "n", "k"] * sized + ["time_ms", *titles]
    check(read, samples.delimited([header, [2] * len(header), titles, header[::-1], [3] * len(header)]))


@seeded
@given(
    st.lists(st.tuples(*[st.integers(1, 2**31)] * 3, st.floats(1e-6, 1e6)), min_size=1, max_size=8),
    st.sampled_from(",;\t|"),
    st.sampled_from(".,"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.permutations(range(4)),
)
def test_any_table_reads_right_or_asks_for_its_decimal_mark(read, rows, delimiter, decimal, encoding, order):
    table = [[row[column] for column in order] for row in [("m", "n", "k", "time_s"), *rows]]
    contents = samples.delimited(table, delimiter, decimal).encode(encoding)
    try:
        runs = read(contents)
    except ValueError as error:
        assert "decimal=" in str(error)
        runs = read(contents, decimal=decimal)
    assert list(zip(*(runs[name].values for name in ("m", "n", "k", "time")), strict=True)) == rows


@pytest.mark.parametrize("filler", [" ", ",", '"', "1", "[", '"a":', "--m=", "1,", "\n"])
@pytest.mark.parametrize("name", ["table", "spaces", "console", "tuner", "gpperf"])
def test_long_repetition_takes_no_quadratic_time(read, name, filler):
    check(read, samples.EVERY_FORMAT[name][:-3] + filler * 100_000)


def test_sizes_past_the_limits_are_refused_before_they_are_parsed(read, tmp_path):
    with open(tmp_path / "huge", "wb") as file:
        file.truncate(source.MAX_BYTES + 1)
    sheet = io.BytesIO()
    with zipfile.ZipFile(sheet, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as book:
        book.writestr("xl/worksheets/sheet1.xml", bytes(source.MAX_WORKBOOK_BYTES + 1))
    began = time.process_time()
    with pytest.raises(ValueError, match="more than 512 MiB"):
        gv.read(tmp_path / "huge")
    with pytest.raises(ValueError, match="more than 512 MiB, uncompressed"):
        read(gzip.compress(bytes(2**22)) * 2**12)  # 16 GiB
    with pytest.raises(ValueError, match="more than 64 MiB.*save it as CSV"):
        read(sheet.getvalue())
    with pytest.raises(ValueError, match="more than 2,000,000 rows"):
        read("m,n,k,time_ms\n" + "1,2,3,4\n" * 2_000_001)
    assert time.process_time() - began < 10


def test_other_kinds_of_file_are_named(read, tmp_path):
    gv.save(read(samples.delimited()), tmp_path / "runs.nc")
    with tarfile.open(tmp_path / "runs.tar.gz", "w:gz") as archive:
        archive.add(tmp_path / "mine", "results.csv")
    for contents, message in {
        (tmp_path / "runs.nc").read_bytes(): "gemmviz.load",
        (tmp_path / "runs.tar.gz").read_bytes(): "unpack it",
        bz2.compress(b"m,n,k"): "unpack it",
        gzip.compress(samples.delimited().encode())[:-9]: "truncated",
        samples.workbook(a=samples.TABLE)[:-99]: "not a whole xlsx",
        b"\xd0\xcf\x11\xe0": "old or encrypted Excel",
        b'[{"m": 1}]': "JSON, but not",
        b"m,n,k,time_ms\n1,2\0,3,4\n": "line 2 has a zero byte",
    }.items():
        with pytest.raises(ValueError, match=message):
            read(contents)
    for path, message in ((tmp_path, "no file"), (io.StringIO(), "path is needed")):
        with pytest.raises(ValueError, match=message):
            gv.read(path)

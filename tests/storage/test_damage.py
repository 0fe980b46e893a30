import copy
import io
import os
import random
import sys
import warnings
import zipfile

import numpy as np
import pytest
from numpy.lib import format as npy
from saved_models import CASES, fitted, npy_bytes, pack, predictions, unpack

import hazreg
from hazreg import HazregError
from hazreg.storage import archive
from hazreg.storage.model_file import VERSION

TRIALS = int(os.environ.get("HAZREG_FUZZ_TRIALS", 60))
VALUES = [None, True, -1, 0, 1, 3, 10**6, 10**30, 0.5, -1e308, "", "age", "~", [], [1], ["a"]]
VALUES += [{"float": "nan"}, {"float": "inf"}, {"dict": {}}, {"list": []}, {"function": "f"}, {}]


@pytest.fixture
def saved(tmp_path):
    fitted("coxph").save(tmp_path / "fit")
    return tmp_path / "fit"


def refused(path, cause):
    with pytest.raises(HazregError, match=cause):
        hazreg.load(path)


def test_files_that_are_no_model(saved, tmp_path):
    refused(tmp_path / "absent", "no file")
    refused(tmp_path, "no file")
    for content in (b"", b"time,event\n1,1\n", saved.read_bytes()[:-30]):
        saved.write_bytes(content)
        refused(saved, "cut short, or no zip")
    np.savez(tmp_path / "other.npz", a=[1])
    refused(tmp_path / "other.npz", "no model.json")


def test_a_changed_byte_is_noticed_or_harmless(saved):
    content, expected = saved.read_bytes(), predictions(fitted("coxph"))
    rng, noticed = random.Random(0), 0
    for _ in range(300):
        changed = bytearray(content)
        changed[rng.randrange(len(content))] ^= 1 << rng.randrange(8)
        saved.write_bytes(changed)
        try:
            fit = hazreg.load(saved)
        except HazregError:
            noticed += 1
        else:
            np.testing.assert_equal(predictions(fit), expected)
    assert noticed > 250


@pytest.mark.parametrize("change", [{"version": VERSION + 1}, {"model": "not_yet_invented"}])
def test_a_file_from_a_later_release(saved, change):
    document, members = unpack(saved)
    pack(saved, document | change | {"written_by": "9.1"}, members)
    refused(saved, r"from hazreg 9\.1.*Upgrade")


@pytest.mark.parametrize("name", ["antigravity", "this.s", "HareResults", "Rows", "load"])
def test_a_file_cannot_name_other_code(saved, name):
    document, members = unpack(saved)
    refused(pack(saved, document | {"model": name}, members), "Upgrade")
    document["fit"]["CoxResults"]["options"] = {"dict": {"ties": {name: {}}}}
    refused(pack(saved, document, members), "unknown kind")
    assert not {"antigravity", "this"} & set(sys.modules)


@pytest.mark.parametrize(
    ("field", "value", "cause"),
    [
        ("nobs", "many", "nobs is of the wrong type"),
        ("names", [1], "names is of the wrong type"),
        ("training", None, "has no 'training'"),
        ("means", {"array": 0}, "used twice"),
    ],
)
def test_fields_are_checked(saved, field, value, cause):
    document, members = unpack(saved)
    document["fit"]["CoxResults"][field] = value
    refused(pack(saved, document, members), cause)


def header_only(shape):
    content = io.BytesIO()
    npy.write_array_header_1_0(content, {"descr": "<f8", "fortran_order": False, "shape": shape})
    return content.getvalue()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (header_only((10**12,)), "not of the size"),
        (header_only((10**12, 0)), "not of the size"),
        (npy_bytes(np.array([print], dtype=object)), "does not hold numbers"),
    ],
    ids=["huge", "huge and empty", "pickle"],
)
def test_arrays_are_checked_before_they_are_read(saved, content, cause):
    document, members = unpack(saved)
    refused(pack(saved, document, members | {"arrays/0.npy": content}), cause)


def test_a_compressed_bomb_is_not_unpacked(saved):
    document, members = unpack(saved)
    members["arrays/0.npy"] = npy_bytes(np.zeros(10**6))
    refused(pack(saved, document, members, zipfile.ZIP_DEFLATED), "compressed")


def test_deep_nesting(saved):
    document, members = unpack(saved)
    for _ in range(100):
        document["fit"] = [document["fit"]]
    refused(pack(saved, document, members), "nested more than")


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_DOCUMENT_BYTES", "MAX_ARRAYS"])
def test_limits_hold_for_reading_and_writing(saved, limit, monkeypatch):
    monkeypatch.setattr(archive, limit, 5)
    refused(saved, "too large.*limit is 5")
    with pytest.raises(HazregError, match="too large"):
        fitted("coxph").save(saved)


def places(node):
    for key in range(len(node)) if isinstance(node, list) else node:
        yield node, key
        if isinstance(node[key], list | dict):
            yield from places(node[key])


def mutate(document, members, rng):
    """Change one thing in place, and say what."""
    if rng.random() < 0.5:
        node, key = rng.choice(list(places(document["fit"])))
        if rng.random() < 0.25:
            return key, "removed", node.pop(key)
        old, node[key] = node[key], rng.choice(VALUES)
        return key, old, node[key]
    name = rng.choice(list(members))
    array, how = np.load(io.BytesIO(members[name])), rng.randrange(8)
    if how >= 5 and array.size:
        odd = [np.nan, np.inf, -np.inf, 1e38] if array.dtype.kind == "f" else [2**31 - 1]
        array.flat[rng.randrange(array.size)] = np.array(rng.choice([*odd, -1, 0, 1, 7, 100]))
    else:
        longer = np.concatenate([array, array])
        array = [array[:-1], array[:0], array[None], longer, array[::-1]][how % 5]
    members[name] = npy_bytes(array)
    return name, how


@pytest.mark.parametrize("case", CASES)
def test_any_content_gives_a_result_or_a_hazreg_error(case, tmp_path):
    fitted(case).save(tmp_path / "fit")
    original, rng, faults = unpack(tmp_path / "fit"), random.Random(case), []
    for _ in range(TRIALS):
        document, members = copy.deepcopy(original)
        change = mutate(document, members, rng)
        try:
            with warnings.catch_warnings(action="ignore"):
                fit = hazreg.load(pack(tmp_path / "fit", document, members))
                fit.summary().as_html()
                predictions(fit)
        except HazregError:
            pass
        except Exception as error:
            faults.append(f"{change!r:.150}: {error!r:.150}")
    assert not faults, "\n".join(faults)

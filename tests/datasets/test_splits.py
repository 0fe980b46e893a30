"""The benchmark splits: the published files where they are at hand, and a stand-in on loopback."""

import functools
import hashlib
import http.server
import threading

import h5py
import numpy as np
import pooch
import pytest
from published_splits import published_split

from hazreg import HazregError
from hazreg.datasets import load_split, splits


@pytest.mark.parametrize(
    ("name", "shapes", "events"),
    [
        ("gbsg", [(1546, 9), (686, 9)], [968, 299]),
        ("metabric", [(1523, 11), (381, 11)], [887, 216]),
    ],
)
def test_sizes_are_those_of_the_paper(name, shapes, events):
    parts = published_split(name)
    assert [part.shape for part in parts] == shapes
    assert [part.event.sum() for part in parts] == events


def test_support_has_its_published_sizes():
    assert [part.shape for part in published_split("support")] == [(7098, 16), (1775, 16)]


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A small file in place of GBSG's, and the loopback server that offers it."""
    path = tmp_path / "site" / "gbsg" / splits.SPLITS["gbsg"].file
    path.parent.mkdir(parents=True)
    with h5py.File(path, "w") as file:
        for part, rows in (("train", 3), ("test", 2)):
            file[f"{part}/x"] = np.arange(7.0 * rows).reshape(rows, 7)
            file[f"{part}/t"], file[f"{part}/e"] = np.arange(rows) + 0.5, np.ones(rows, int)
    checksum = hashlib.sha256(path.read_bytes()).hexdigest()
    monkeypatch.setitem(splits.SPLITS, "gbsg", splits.SPLITS["gbsg"]._replace(sha256=checksum))
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "site")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(splits, "SOURCE", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setattr(pooch, "os_cache", lambda _: tmp_path / "cache")
        monkeypatch.delenv("HAZREG_DATA", raising=False)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield path, server
        server.shutdown()


def go_offline(server):
    server.shutdown()
    server.server_close()


def test_one_download_serves_later_calls(served):
    train, test = load_split("gbsg")
    assert train.time.tolist() == [0.5, 1.5, 2.5]
    assert test.age.tolist() == [3.0, 10.0]
    go_offline(served[1])
    assert load_split("gbsg")[0].equals(train)


def test_offline_says_what_to_fetch(served):
    go_offline(served[1])
    with pytest.raises(HazregError, match=r"Fetch http.*gbsg/gbsg_cancer.*HAZREG_DATA"):
        load_split("gbsg")


def test_a_changed_download_is_refused_and_not_kept(served, tmp_path):
    served[0].write_bytes(b"something else")
    with pytest.raises(HazregError, match="failed its checksum"):
        load_split("gbsg")
    assert not list((tmp_path / "cache").iterdir())


def test_a_named_folder_is_read_and_checked(served, monkeypatch):
    path, server = served
    go_offline(server)
    monkeypatch.setenv("HAZREG_DATA", str(path.parent))
    assert len(load_split("gbsg")[0]) == 3
    with pytest.raises(HazregError, match="has no metabric_IHC4"):
        load_split("metabric")
    path.write_bytes(b"something else")
    with pytest.raises(HazregError, match="not the published file"):
        load_split("gbsg")


def test_an_unknown_name_lists_the_known():
    with pytest.raises(HazregError, match="'gbsg', 'metabric', 'support'"):
        load_split("whas")

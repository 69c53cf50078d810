import gc
import weakref

from skillapp.discovery import queries
from skillapp.discovery.search.live_index import LiveIndex
from tests.discovery.catalogs import snapshot_of, spec

DICE, COIN = spec("dice", "Rolls dice."), spec("coin", "Tosses a coin.")


def test_work_that_keeps_an_old_snapshot_and_new_requests_each_keep_their_index():
    live, old, new = LiveIndex(), snapshot_of(DICE), snapshot_of(DICE, COIN)
    snapshots = [live.for_snapshot(snapshot) for snapshot in (old, new) * 3]
    assert snapshots == snapshots[:2] * 3
    assert [len(indexed.index.search("coin")) for indexed in snapshots[:2]] == [0, 1]


def test_an_old_index_is_freed_with_its_snapshot():
    live, old = LiveIndex(), snapshot_of(DICE)
    indexed = weakref.ref(live.for_snapshot(old))
    live.for_snapshot(snapshot_of(COIN))
    del old
    gc.collect()
    assert indexed() is None


def test_many_new_skills_are_indexed_ahead_and_a_failure_is_tried_once(monkeypatch):
    monkeypatch.setattr(queries, "INDEX_AHEAD_FROM", 2)
    built, build = [], LiveIndex._build

    def noting(live, versions):
        built.append(len(versions))
        return build(live, versions if len(versions) < 4 else None)

    monkeypatch.setattr(LiveIndex, "_build", noting)
    discovery = queries.Discovery()
    for size in (1, 2, 2, 3, 4, 4):
        discovery.index_ahead(snapshot_of(*(spec(f"die_{number}", "Rolls.") for number in range(size))))
    assert built == [2, 4]

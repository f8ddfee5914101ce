"""The embedded store answers as a real MongoDB does."""

import random

import pytest
from maggma.stores import MongoStore

from hessflow.store.embedded import EmbeddedStore


@pytest.fixture(scope="module")
def stores(mongod, tmp_path_factory):
    rng = random.Random(0)
    rows = [
        {
            "key": f"k{rng.randrange(40):02}",
            "n": n,
            "a": {"word": rng.choice(["x", "y", "z", None]), "size": rng.randrange(4)},
            "tags": rng.sample(["p", "q", "r"], rng.randrange(3)),
        }
        for n in range(60)
    ]
    embedded = EmbeddedStore(tmp_path_factory.mktemp("store") / "a.db", key="key")
    with embedded, MongoStore.from_uri(mongod.uri(), "rows", key="key") as mongo:
        for store in (embedded, mongo):
            store.ensure_index("key")
            for row in rows:
                store.update(row)
            store.ensure_index("a.word")
            store.ensure_index("tags")
            store.remove_docs({"a.word": "z", "a.size": {"$lt": 2}})
        yield embedded, mongo


@pytest.mark.parametrize(
    "criteria",
    [
        None,
        {"a.word": "x"},
        {"a.word": None},
        {"a.word": {"$in": ["x", "z"]}, "n": {"$gt": 20}},
        {"key": {"$gte": "k10", "$lt": "k25"}},
        {"tags": "p"},
        {"tags": {"$gte": "r", "$lt": "q"}},
        {"tags": []},
        {"$or": [{"a.size": 1}, {"key": {"$regex": "3$"}}]},
    ],
    ids=str,
)
@pytest.mark.parametrize(
    "options",
    [
        {"sort": {"a.size": -1, "n": 1}, "properties": {"_id": 0}},
        {
            "sort": {"a.word": 1, "key": 1},
            "properties": {"_id": 0, "a.size": 1},
            "skip": 1,
            "limit": 3,
        },
    ],
    ids=["whole", "page"],
)
def test_queries(stores, criteria, options):
    embedded, mongo = stores
    expected = list(mongo.query(criteria, **options))
    assert expected
    assert list(embedded.query(criteria, **options)) == expected
    assert embedded.count(criteria) == mongo.count(criteria)


def test_distinct_values(stores):
    embedded, mongo = stores
    assert embedded.distinct("a.size") == sorted(mongo.distinct("a.size"))


def test_a_failed_update_changes_nothing(tmp_path):
    with EmbeddedStore(tmp_path / "a.db", key="key") as store:
        store.update({"key": "a", "n": 1})
        with pytest.raises(KeyError):
            store.update([{"key": "a", "n": 2}, {"no key": True}])
        assert list(store.query()) == [{"key": "a", "n": 1}]

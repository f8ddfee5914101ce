"""A store on a MongoDB server."""

import re
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property, reduce
from itertools import chain, pairwise
from operator import ior
from typing import Any, Self

import bson
from dns.exception import DNSException
from pymongo import IndexModel, MongoClient, UpdateOne, WriteConcern, uri_parser
from pymongo.collection import Collection as PyMongoCollection
from pymongo.errors import OperationFailure, PyMongoError

from hessflow.errors import (
    StoreError,
    StoreUnreachableError,
    with_options_escaped,
    without_password,
)
from hessflow.store.collection import Collection
from hessflow.store.errors import briefly
from hessflow.store.filters import FILTERED_FIELDS
from hessflow.store.rows import (
    ANY_RESULT,
    INDEXED,
    LABELS,
    OUTPUT_TYPE,
    PART_OF,
    RESULT_NAMED_BY,
    TYPE,
    Row,
)

_DEFAULT_DATABASE = "hessflow"
_COLLECTION = "outputs"
_TIMEOUTS = {"serverSelectionTimeoutMS": 10_000, "socketTimeoutMS": 300_000}
_FOR_USERS = [
    f"summary.{name}" for name in ("adsorbate", "site", "flags", "energy_ev", "frequencies_cm")
]
_INDEXES = [
    IndexModel("uuid"),
    IndexModel([TYPE, "summary.version"]),
    IndexModel([INDEXED, TYPE, OUTPUT_TYPE]),
    *map(IndexModel, (PART_OF, *RESULT_NAMED_BY, *FILTERED_FIELDS, *_FOR_USERS)),
]
_SCANS = 4  # at a time
_INDEX_CONFLICTS = (85, 86)
# With its size, these tell a row from its earlier self. Hashing all of it would take seconds.
_STAMPED = ["_id", LABELS, *(f"summary.{name}" for name in ("version", "created_at", "flags"))]


class MongoCollection(Collection):
    """A pymongo collection, whose writes are confirmed only when they would survive a crash."""

    def __init__(self, collection: PyMongoCollection[Row], name: str) -> None:
        self._rows, self.name = collection, name

    @classmethod
    def at(cls, uri: str) -> Self:
        """Connect to the collection that `job_store_settings` names."""
        database, options = mongodb_options(uri)
        return cls(MongoClient(uri, **options)[database][_COLLECTION], uri)

    @classmethod
    def of(cls, store: Any) -> Self:
        """Share the connection of a connected maggma ``MongoStore``."""
        return cls(store._collection, store.name)  # maggma has no public way to it

    @cached_property
    def _durable(self) -> PyMongoCollection[Row]:
        return journalled(self._rows)

    def exists(self) -> bool:
        """MongoDB answers any query on a database that does not exist, with no results."""
        return bool(self._rows.index_information())

    def find(self, query: Row, fields: list[str] | None = None, limit: int = 0) -> Iterator[Row]:
        # The driver would decode 16 MB at once, and so many objects slow the garbage collector.
        for batch in self._rows.find_raw_batches(query, fields, limit=limit):
            yield from bson.decode_iter(batch, self._rows.codec_options)

    def count(self, query: Row) -> int:
        return self._rows.count_documents(query)

    def write_mark(self) -> object:
        """The server counts and times the writes to each collection, anew when it restarts."""
        try:
            shards = list(self._rows.aggregate([{"$collStats": {"latencyStats": {}}}]))
            process = self._rows.database.command("hello")["topologyVersion"]["processId"]
            counts = [shard["latencyStats"] for shard in shards]
            return process, [(each["writes"], each["transactions"]) for each in counts]
        except (OperationFailure, KeyError):  # a hosted service may keep them to itself
            return None

    def stamps(self) -> dict[str, int]:
        """The server must visit every result, so several of its threads share them by id."""
        marks = [{"$bsonSize": "$$ROOT"}, *(f"${path}" for path in _STAMPED)]
        # Lists of small numbers decode ten times faster than a row with a long one for each result.
        stamp = {"$toInt": {"$mod": [{"$toHashedIndexKey": [marks]}, 2**31]}}
        lists = {"ids": {"$push": "$_id"}, "stamps": {"$push": stamp}}
        grouped = {"$group": {"_id": {"$substrCP": ["$_id", 0, 2]}} | lists}

        def of_ids(limits: tuple[str, str]) -> dict[str, int]:
            some = {"$match": {"_id": {"$gte": limits[0], "$lt": limits[1]}} | ANY_RESULT}
            groups = self._rows.aggregate([some, grouped], hint="_id_", allowDiskUse=True)
            return dict(chain(*(zip(each["ids"], each["stamps"], strict=True) for each in groups)))

        try:
            sample: list[Row] = [
                {"$sample": {"size": 100}},
                {"$match": ANY_RESULT},
                {"$project": {"_id": 1}},
            ]
            ids = sorted(row["_id"] for row in self._rows.aggregate(sample))
            limits = ["", *ids[:: len(ids) // _SCANS + 1][1:], "\U0010ffff"]
            with ThreadPoolExecutor(_SCANS) as pool:
                return reduce(ior, pool.map(of_ids, pairwise(limits)))
        except OperationFailure:  # before MongoDB 4.4.10
            return super().stamps()

    def insert(self, rows: list[Row], durable: bool = True) -> set[int]:
        writes = [UpdateOne({"_id": r["_id"]}, {"$setOnInsert": r}, upsert=True) for r in rows]
        return set((self._durable if durable else self._rows).bulk_write(writes).upserted_ids or ())

    def change(self, changes: list[tuple[Row, Row]]) -> int:
        writes = [UpdateOne(query, {"$set": values}) for query, values in changes]
        return self._durable.bulk_write(writes).matched_count if writes else 0

    def replace(self, row: Row, key: list[str]) -> None:
        self._durable.replace_one({field: row[field] for field in key}, row, upsert=True)

    def delete(self, query: Row) -> None:
        self._rows.delete_many(query)

    def prepare(self) -> None:
        try:
            self._rows.create_indexes(_INDEXES)
        except OperationFailure as error:
            if error.code not in _INDEX_CONFLICTS:
                raise
            for index in _INDEXES:  # the user has one of them with other options, which will do
                with suppress(OperationFailure):
                    self._rows.create_indexes([index])

    def places(self) -> list[str]:
        return [self._rows.full_name]

    def close(self) -> None:
        self._rows.database.client.close()


def journalled(collection: Any) -> Any:
    """By default mongod confirms a write up to 0.1 s before it would survive a crash."""
    concern = collection.write_concern.document | {"j": True}
    return collection.with_options(write_concern=WriteConcern(**concern))


def journal_job_records(job_store: Any) -> None:
    """Make jobflow's own writes to this connected store durable too."""
    store = job_store.docs_store
    if isinstance(getattr(store, "_coll", None), PyMongoCollection):
        store._coll = journalled(store._coll)  # maggma has no public way to it


def job_store_settings(uri: str) -> dict[str, Any]:
    """As in jobflow.yaml. Other packages' jobs, atomate2's among them, need the ``data`` store."""
    database, options = mongodb_options(uri)

    def store(kind: str, collection: str) -> dict[str, Any]:
        where = {"uri": uri, "database": database, "collection_name": collection}
        return {"type": kind, **where, "mongoclient_kwargs": dict(options)}

    return {
        "docs_store": store("MongoStore", _COLLECTION),
        "additional_stores": {"data": store("GridFSStore", f"{_COLLECTION}_blobs")},
    }


def mongodb_options(uri: str) -> tuple[str, dict[str, Any]]:
    """Return the database that ``uri`` means, and our defaults for the client."""
    try:
        # The driver would take the rest of an unescaped password for a host, and look it up.
        if re.search(r"://.*[@/?].*@", with_options_escaped(uri)):
            raise ValueError
        with warnings.catch_warnings(action="ignore"):
            parsed = uri_parser.parse_uri(uri)
    except (PyMongoError, ValueError) as error:
        if isinstance(error.__context__, DNSException):
            raise StoreUnreachableError(
                f"cannot look up the server of {without_password(uri)}: {briefly(error)}; "
                "check its name, and this machine's network"
            ) from None
        # The driver's message may quote part of an unescaped password.
        raise StoreError(
            "cannot use that URI; write mongodb://USER:PASSWORD@HOST:PORT/DATABASE, "
            "with any @, :, / or % in the password percent-encoded"
        ) from None
    given = {name.lower() for name in parsed["options"]}
    options = {name: value for name, value in _TIMEOUTS.items() if name.lower() not in given}
    return parsed["database"] or _DEFAULT_DATABASE, options

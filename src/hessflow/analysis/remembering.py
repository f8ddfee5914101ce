"""Work out something slow about a document only once."""

import weakref
from collections.abc import Callable
from functools import wraps
from typing import TypeVar

D = TypeVar("D")
T = TypeVar("T")


def once_per_document(work: Callable[[D], T]) -> Callable[[D], T]:
    """Keep a function's answer, which nobody may alter, for as long as its document lives.

    It goes by the object, since a changed copy of a document may have the same id.
    """
    answers: dict[int, T] = {}

    @wraps(work)
    def remembered(document: D) -> T:
        if (key := id(document)) not in answers:
            answers[key] = work(document)
            weakref.finalize(document, answers.pop, key, None).atexit = False
        return answers[key]

    return remembered

"""Keeps NumPy's linear algebra on one thread, since its sums depend on how many it has."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Set the limit for a block. Such blocks take turns, so they should be brief.

    Some libraries have one limit for the whole process. Were two blocks to overlap, the first to
    end would lift it for the other.
    """
    with _turn, _libraries().limit(limits=1):
        yield


@cache
def _libraries() -> ThreadpoolController:
    # Finding them takes longer than a small fit.
    return ThreadpoolController().select(user_api="blas")


def _free_the_turn() -> None:
    global _turn
    _turn = threading.Lock()


_turn = threading.Lock()
if hasattr(os, "register_at_fork"):
    # The thread whose turn it was does not exist in a child.
    os.register_at_fork(after_in_child=_free_the_turn)

"""A tree's nodes in scikit-learn's form, watched for the edits that users make in place."""

import sys
import zlib
from typing import Any


class WatchedNodes:
    """A ``sklearn.tree._tree.Tree`` that has been handed out."""

    def __init__(self, tree: Any) -> None:
        self.tree = tree
        self._nobodys = object()
        self.checksum = self.current_checksum()
        """Of the nodes as the estimator last took them over."""

    def current_checksum(self) -> int:
        """Return a checksum of the nodes as they are now."""
        state = self.tree.__getstate__()
        return zlib.crc32(state["values"], zlib.crc32(state["nodes"].view("u1")))

    def is_held(self) -> bool:
        """Tell whether anyone could still edit the nodes. Each of their arrays refers to them."""
        return sys.getrefcount(self.tree) > sys.getrefcount(self._nobodys)

"""What sites with one owner add to the sites' interface: their rows may be listed."""

import os
from abc import abstractmethod
from collections.abc import Callable, Iterator

from coordinator.sites import Progress, Sites
from site_node.scoring.tally import Scoring, Tallies
from site_node.tables.table import Table

Output = str | os.PathLike[str] | None
Chunks = Callable[..., Iterator[Table]]  # of a source, given with its site's `name`


class OwnedSites(Sites):
    @abstractmethod
    def score(self, scoring: Scoring, chunks: Chunks, output: Output, progress: Progress) -> Tallies:
        """Put every chunk through `scoring`, write its lines to `output`, and merge its tally.

        If `output` fails, the tallies are finished all the same, as the `result` of `CannotWrite`.
        """

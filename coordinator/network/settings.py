"""cluster.toml: the sites, in job order, and how long to wait for them."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, model_validator

from protocol.keys import SiteCard
from protocol.settings import Versioned

CLUSTER_FILE = "cluster.toml"


class ClusterSettings(Versioned):
    key_file: Path = Path("coordinator.key")  # from the folder of cluster.toml
    timeout: Annotated[float, Field(ge=0.5, le=86_400)] = 15  # a dead or frozen site is named within this
    deadline: Annotated[float, Field(gt=0)] = 3600  # for one reply from a site that is alive
    max_rows: Annotated[int, Field(ge=1)] = (
        10_000_000  # from one site in one job; ends a liar's endless offers
    )
    sites: tuple[SiteCard, ...] = ()

    @model_validator(mode="after")
    def _each_site_once(self) -> Self:
        for place, site in enumerate(self.sites):
            for other in self.sites[:place]:
                if site.name == other.name:
                    raise ValueError(
                        f"two sites are named {site.name}. To replace one, delete its block first"
                    )
                if site.key == other.key:
                    raise ValueError(f"{other.name} and {site.name} have one key, so they are one site")
        return self

    # A frozen site is noticed after `ping + silence` at most, and then has `grace` to come back.
    @property
    def ping(self) -> float:
        return min(self.timeout / 30, 1)

    @property
    def silence(self) -> float:
        return self.timeout * 7 / 30

    @property
    def grace(self) -> float:
        return self.timeout * 18 / 30


def cluster_file(path: str | Path) -> Path:
    """A cluster may be named by its folder."""
    path = Path(path)
    return path / CLUSTER_FILE if path.is_dir() else path

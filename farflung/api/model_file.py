"""What a model file holds."""

import os

from coordinator.fit.plan import FitPlan
from coordinator.fit.summary import SiteSummary
from protocol.messages.base import Message
from protocol.messages.columns import TableOptions
from protocol.messages.model import StoredModel
from site_node.output.sealed_files import Format

VERSION = 2
_FORMAT = Format("model", VERSION, maker="`fit` or `top --save-model`", again="fit again")


class ModelFile(Message):
    stored: StoredModel
    options: TableOptions
    plan: FitPlan | None
    sites: tuple[SiteSummary, ...]
    left_out: tuple[str, ...]
    labels: tuple[str, ...] = ()


def write_model(path: str | os.PathLike[str], contents: ModelFile) -> None:
    _FORMAT.write(path, contents)


def read_model(path: str | os.PathLike[str]) -> ModelFile:
    return _FORMAT.read(path, {1: ModelFile, 2: ModelFile})  # format 2 only adds fields

"""A release as a file, for a site that opens no port."""

import os

from protocol.messages.release import Release
from site_node.output.sealed_files import Format

SUFFIX = ".release"

_FORMAT = Format("release", 1, maker="`farflung site export`", again="export it again")


def write_release(path: str | os.PathLike[str], release: Release) -> None:
    _FORMAT.write(path, release)


def read_release(path: str | os.PathLike[str]) -> Release:
    return _FORMAT.read(path, {1: Release})

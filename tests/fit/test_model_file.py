import numpy as np
import pytest

import farflung

VERSION_AT = len(b"farflung model\n")


@pytest.fixture(scope="module")
def model():
    return farflung.fit(np.random.default_rng(0).normal(size=(100, 2)))


@pytest.fixture
def path(model, tmp_path):
    model.save(tmp_path / "model.ffm")
    return tmp_path / "model.ffm"


def test_a_file_cut_off_or_changed_anywhere_is_refused(path):
    whole = path.read_bytes()
    cut = [whole[:length] for length in range(0, len(whole), 13)]
    changed = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in range(20, len(whole), 11)]
    for data in cut + changed:
        path.write_bytes(data)
        with pytest.raises(farflung.InputError, match="cut off or damaged"):
            farflung.load(path)


def test_a_newer_file_is_refused(path):
    data = bytearray(path.read_bytes())
    data[VERSION_AT] += 1
    path.write_bytes(data)
    with pytest.raises(farflung.InputError, match="newer farflung"):
        farflung.load(path)


def test_other_files_are_refused(path):
    path.write_text("height,weight\n170,70\n")
    with pytest.raises(farflung.InputError, match="not a farflung model"):
        farflung.load(path)
    with pytest.raises(farflung.InputError, match="Cannot read"):
        farflung.load(path.with_name("absent"))


def test_saving_again_replaces_the_file_and_keeps_its_permissions(model, path):
    path.chmod(0o600)
    with open(path, "rb") as before:
        farflung.fit(np.zeros((20, 5))).save(path)
        assert before.read() != path.read_bytes()  # a reader of the old file still has it whole
    assert path.stat().st_mode & 0o777 == 0o600
    assert list(path.parent.iterdir()) == [path]
    with pytest.raises(farflung.InputError, match="Cannot write"):
        model.save(path.with_name("absent") / "model.ffm")

from pathlib import Path

import numpy as np
import pytest

from doctor import DoctorError
from doctor.quantizing.labels import as_labels, class_folders, given_labels

PHOTOGRAPHS = [Path("data/day/1.jpg"), Path("data/day/é 2.jpg"), Path("data/night/1.jpg")]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("file,label\nnight/1.jpg,1\nday/1.jpg,2\né 2.jpg,0\n", "utf-8"),
        ("Label;Image\r\n2;day\\1.jpg\r\n0;day\\é 2.jpg\r\n1;night\\1.jpg\r\n\r\n", "utf-8-sig"),
        ("/old/data/day/1.jpg\t2\n/old/data/day/é 2.jpg\t0\n/old/data/night/1.jpg\t1", "utf-16"),
        (',path,y\n0,"day/1.jpg",2.0\n1,"é 2.jpg",0.0\n2,night/1.jpg,1.0\n', "utf-8"),
        ("2\n0\n1\n", "ascii"),
        ("animal\n2\n0\n1\n", "ascii"),
        ("class\nowl\nbat\ncat\n", "ascii"),
    ],
)
def test_a_table_as_people_save_it_gives_the_same_labels(text, encoding, tmp_path):
    (tmp_path / "labels.csv").write_bytes(text.encode(encoding))
    values = given_labels(tmp_path / "labels.csv", PHOTOGRAPHS, PHOTOGRAPHS)
    assert as_labels(values, 3, 3).classes.tolist() == [2, 0, 1]


@pytest.mark.parametrize("values", [[2, 0, 1, 1], [[2], [0], [1], [1]], np.eye(3)[[2, 0, 1, 1]]])
def test_an_array_has_numbers_or_is_one_hot(values, tmp_path):
    np.save(tmp_path / "y.npy", values)
    found = as_labels(given_labels(tmp_path / "y.npy", (), ()), 4, 3)
    assert found.classes.tolist() == [2, 0, 1, 1]


def test_labels_in_order_follow_the_photographs_that_are_used():
    assert given_labels([5, 6, 7], PHOTOGRAPHS, PHOTOGRAPHS[::2]).tolist() == [5, 7]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("day/1.jpg,1\nnight/1.jpg,0\n", "no label for data/day/é 2.jpg"),
        ("1.jpg,1\n1.jpg,0\n", "several labels for data/day/1.jpg"),
        ("1\n2\n", "2 labels for 3 photographs"),
        ("", "needs a row for each sample"),
    ],
)
def test_a_table_that_does_not_fit_is_refused(text, message, tmp_path):
    (tmp_path / "labels.csv").write_text(text, encoding="utf-8")
    with pytest.raises(DoctorError, match=message):
        given_labels(tmp_path / "labels.csv", PHOTOGRAPHS, PHOTOGRAPHS)


def test_folders_are_classes_only_if_all_classes_have_one():
    names = class_folders(Path("data"), PHOTOGRAPHS)
    assert as_labels(names, 3, 2).name_of(1) == "night"
    with pytest.raises(DoctorError, match="their order is not known"):
        as_labels(names, 3, 1000)
    assert class_folders(Path("data/day"), PHOTOGRAPHS[:2]) is None

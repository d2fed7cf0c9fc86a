import pytest

from layoutdiff.data import load_dataset
from layoutdiff.data.published import coco_holdout
from tests.layoutdiff.data.builders import write_files

PERSON, FIRST_STUFF = 1, 92
LARGE, SMALL, TINY = [0, 0, 50, 50], [0, 0, 5, 5], [0, 0, 3, 3]
OBJECTS = {  # by image id: (class id, box, mask area)
    **dict.fromkeys([1, 100, 150], ((PERSON, LARGE, 9), (PERSON, LARGE, 9), (FIRST_STUFF, LARGE, 2500))),
    **dict.fromkeys([2, 50], ((PERSON, SMALL, 9), (PERSON, TINY, 9), (FIRST_STUFF, LARGE, 199))),
    3: [(PERSON, SMALL, 9)] * 14,
    4: [(FIRST_STUFF + index, LARGE, 200 + index) for index in range(9)],
}


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.setattr(coco_holdout, "TEST_SIZE", 1)
    images = [{"id": i, "file_name": f"{i}.jpg", "width": 100, "height": 100} for i in OBJECTS]
    annotations = [
        {"image_id": image_id, "category_id": class_id, "bbox": box, "area": area, "iscrowd": 0}
        for image_id, objects in OBJECTS.items()
        for class_id, box, area in objects
    ]
    things, stuff = (
        [a for a in annotations if (a["category_id"] == PERSON) == is_thing] for is_thing in (True, False)
    )
    files = {"instances_train2017.json": {"images": images, "annotations": things}}
    return write_files(tmp_path, files | {"stuff_train2017.json": {"annotations": stuff}})


@pytest.mark.parametrize(
    ("protocol", "split", "expected"),
    [
        ("coco-stuff-holdout", "train", {1: [1, 1, 92]}),
        ("coco-stuff-holdout", "val", {150: [1, 1, 92]}),
        ("coco-stuff-holdout", "test", {100: [1, 1, 92]}),
        ("coco-stuff-all", "train", {1: [1, 1, 92], 2: [1], 4: list(range(100, 93, -1))}),
        ("coco-stuff-all", "val", {50: [1], 150: [1, 1, 92]}),
        ("coco-stuff-all", "test", {100: [1, 1, 92]}),
    ],
)
def test_splits_and_filters(protocol, split, expected, data):
    dataset = load_dataset(data, split, protocol)
    actual = {
        int(dataset.get_id(i)): dataset.vocabulary.get_ids(dataset.get_layout(i)) for i in range(len(dataset))
    }
    assert actual == expected and not dataset.report.is_paper_split

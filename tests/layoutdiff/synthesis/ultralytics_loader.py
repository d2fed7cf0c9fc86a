"""Print what Ultralytics loads from a data.yaml. It patches Pillow and torch, so it has its own process."""

import json
import sys
from pathlib import Path

from ultralytics.data.dataset import YOLODataset
from ultralytics.data.utils import check_det_dataset
from ultralytics.utils import USER_CONFIG_DIR

(USER_CONFIG_DIR / "Arial.ttf").touch()  # or it would be downloaded
results = []
for path in sys.argv[1:]:
    data, splits = check_det_dataset(path, autodownload=False), {}
    for split in ("train", "val"):
        dataset = YOLODataset(data[split], data=data, augment=False)
        splits[split] = {
            Path(row["im_file"]).name: {
                "size": dataset.load_image(index)[1][::-1],
                "labels": [data["names"][int(class_id)] for class_id in row["cls"].ravel()],
                "boxes": row["bboxes"].tolist(),
            }
            for index, row in enumerate(dataset.labels)
        }
    results.append(splits)
print(json.dumps(results))

"""What a row of the paper's tables needs: estimates from counts and rates. No row has been run."""

from typing import NamedTuple

from layoutdiff.checkpoints.releases import RELEASES
from layoutdiff.config import PAPER_ARCHITECTURES, PAPER_SAMPLING
from layoutdiff.paper.rows import Row

GFLOP_PER_PASS = {256: 2249, 128: 622}  # by image size

# Rates of one H100 in half precision. The first is measured, on coco-256, and the others are assumed.
SUSTAINED_TFLOPS = 500  # counting the operations of GFLOP_PER_PASS
CAS_CROPS_PER_SECOND, CAS_EPOCHS = 3000, 160
METRIC_SECONDS_PER_IMAGE = 0.05  # all other metrics together

SLOT_OCCUPANCY = 0.7  # COCO's test layouts have 5.55 of 8 objects
GUIDED_BATCH_SIZE = 32  # 16 images, with and without their layouts
LIVE_FEATURE_MAPS = 16  # at full resolution; it matches the memory that coco-256 reserves
RUNTIME_GB = 2  # CUDA's context and workspaces
PNG_BYTES_PER_PIXEL = 2
METRIC_FILES_GB = 0.6
DATASET_GB = {"coco-stuff": 44, "visual-genome": 32}  # the archives and their contents


class Cost(NamedTuple):
    dataset_gb: float
    disk_gb: float  # the weights, images and features
    gpu_memory_gb: float
    gpu_hours: float

    def __str__(self) -> str:
        return (
            f"{self.disk_gb:.0f} GB of disk besides {self.dataset_gb:.0f} GB for the data set, "
            f"{self.gpu_memory_gb:.0f} GB of GPU memory, {self.gpu_hours:.1f} GPU-hours on an H100"
        )


def estimate_cost(row: Row) -> Cost:
    protocol, model_gb = row.protocol, RELEASES[row.model].gigabytes
    generated_count = protocol.layouts * protocol.repeats
    image_count = generated_count + protocol.layouts
    crops_per_image = SLOT_OCCUPANCY * protocol.max_objects

    image_bytes = row.size**2 * PNG_BYTES_PER_PIXEL + crops_per_image * 2048 * 4  # with SceneFID's features
    disk_gb = (
        2 * model_gb + METRIC_FILES_GB + image_count * image_bytes / 1e9
    )  # the download and its conversion

    feature_map_bytes = GUIDED_BATCH_SIZE * PAPER_ARCHITECTURES[row.model].width * row.size**2 * 2
    memory_gb = RUNTIME_GB + 1.5 * model_gb + LIVE_FEATURE_MAPS * feature_map_bytes / 1e9

    pass_count = generated_count * 2 * PAPER_SAMPLING.steps
    seconds = pass_count * GFLOP_PER_PASS[row.size] / (1000 * SUSTAINED_TFLOPS)
    seconds += generated_count * crops_per_image * CAS_EPOCHS / CAS_CROPS_PER_SECOND
    seconds += image_count * METRIC_SECONDS_PER_IMAGE
    return Cost(DATASET_GB[protocol.dataset], disk_gb, memory_gb, seconds / 3600)

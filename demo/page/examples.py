"""Example layouts. The page shows those whose labels the chosen model offers, and starts with the first."""

from typing import Any

from layoutdiff.config import ModelConfig

# Each object is (label, x0, y0, x1, y1), optionally followed by a colour.
# The last object is the subject, which the page selects.
EXAMPLES: dict[str, list[tuple[Any, ...]]] = {
    "Lone tree": [("sky", 0, 0, 1, 0.72), ("grass", 0, 0.72, 1, 1), ("tree", 0.08, 0.16, 0.5, 0.78)],
    "Beach": [("sky", 0, 0, 1, 0.42), ("sea", 0, 0.42, 1, 0.72), ("sand", 0, 0.72, 1, 1)],
    "Lake": [
        ("clouds", 0, 0, 1, 0.36),
        ("mountain", 0, 0.2, 1, 0.6),
        ("tree", 0, 0.46, 1, 0.66),
        ("river", 0, 0.64, 1, 1),
    ],
    "Coast": [("clouds", 0, 0, 1, 0.45), ("sea", 0, 0.45, 1, 1), ("rock", 0.5, 0.35, 1, 1)],
    "Winter": [("sky", 0, 0, 1, 0.4), ("mountain", 0, 0.2, 1, 0.66), ("snow", 0, 0.58, 1, 1)],
    "Skier": [
        ("sky", 0, 0, 1, 0.35),
        ("snow", 0, 0.35, 1, 1),
        ("skis", 0.25, 0.8, 0.75, 0.92),
        ("person", 0.34, 0.16, 0.66, 0.86, "red"),
    ],
    "Dog": [("grass", 0, 0, 1, 1), ("dog", 0.2, 0.15, 0.8, 0.9)],
    "Cat": [("wall", 0, 0, 1, 0.4), ("couch", 0, 0.3, 1, 1), ("cat", 0.2, 0.22, 0.8, 0.85)],
    "Zebra": [("tree", 0, 0, 1, 0.38), ("grass", 0, 0.36, 1, 1), ("zebra", 0.16, 0.28, 0.84, 0.86)],
    "Bus": [("building", 0, 0, 1, 0.62), ("road", 0, 0.62, 1, 1), ("bus", 0.12, 0.28, 0.88, 0.82, "red")],
    "Bedroom": [
        ("wall", 0, 0, 1, 0.7),
        ("floor-wood", 0, 0.7, 1, 1),
        ("window", 0.62, 0.1, 0.92, 0.45),
        ("bed", 0.08, 0.42, 0.85, 0.92),
    ],
    "Pizza": [("dining table", 0, 0, 1, 1), ("pizza", 0.1, 0.18, 0.9, 0.86)],
}


def get_examples(config: ModelConfig) -> dict[str, list[dict[str, Any]]]:
    """The examples that fit the model, without the colours that it does not have."""

    def make_object(row: tuple[Any, ...]) -> dict[str, Any]:
        has_color = len(row) > 5 and row[5] in config.colors
        return {"label": row[0], "box": list(row[1:5])} | ({"color": row[5]} if has_color else {})

    offered_ids = set(map(config.vocabulary.find_id, config.labels))
    examples = {
        name: [make_object(row) for row in rows]
        for name, rows in EXAMPLES.items()
        if len(rows) <= config.architecture.max_objects
        and all(config.vocabulary.find_id(row[0]) in offered_ids for row in rows)
    }
    return examples or {"One box": [make_object((config.labels[0], 0.2, 0.2, 0.8, 0.8))]}

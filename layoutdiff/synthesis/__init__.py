"""Labelled data sets, made by models: new images for real labels, and new labels for real images.

`job` runs `synthesize`: `layouts` samples a layout, `rendering` makes its image, `verifier` checks each box,
`generation` repeats those until all pass, and `writer` exports the set. `labelling` runs `label`.
"""

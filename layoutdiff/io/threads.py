"""Processing many files concurrently. Hashing and image codecs release the GIL."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import batched

from tqdm import tqdm

THREAD_COUNT = 4
BATCH_SIZE = 256  # bounds the pending futures, and so the delay after Ctrl-C


def map_files[File, Result](
    function: Callable[[File], Result], files: Sequence[File], description: str
) -> list[Result]:
    """The results in order, with a progress bar on a terminal if it takes over two seconds."""
    results = list[Result]()
    with (
        ThreadPoolExecutor(THREAD_COUNT) as pool,
        tqdm(desc=description, total=len(files), unit="file", leave=False, disable=None, delay=2) as progress,
    ):
        for batch in batched(files, BATCH_SIZE):
            results += pool.map(function, batch)
            progress.update(len(batch))
    return results


def process_in_background[Item, Result](
    items: Iterable[Item], function: Callable[[Item], Result], on_result: Callable[[Result], object]
) -> None:
    """Call `function` concurrently, and `on_result` in order, while the caller's thread produces `items`.

    If `items` raises, those that it has produced are still processed.
    """
    pending = deque[Future[None]]()

    def process(item: Item, previous: Future[None] | None) -> None:
        result = function(item)
        if previous:
            previous.result()
        on_result(result)

    with ThreadPoolExecutor() as pool:
        for item in items:
            pending.append(pool.submit(process, item, pending[-1] if pending else None))
            while pending and (pending[0].done() or len(pending) > BATCH_SIZE):
                pending.popleft().result()
    for future in pending:
        future.result()

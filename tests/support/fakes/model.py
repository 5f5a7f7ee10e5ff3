"""A tiny model behind the fake servers, with faults to plant in its answers, tags and metrics."""

import math
import random
import threading
import time

COLUMNS = ("size", "age", "city")
CITIES = {"Oslo": 0.5, "Lima": -0.5, "Zürich": 0.1}
TAGS = {"model": "risk", "digest": "abc123"}


class BadInput(Exception):
    """The model's own refusal, which a server reports as the caller's fault."""


def score(size, age, city="Oslo"):
    return 1 / (1 + math.exp(-(0.9 * size - 0.05 * age + CITIES.get(city, 0.0))))


def sample_rows(count=40, *, numeric=False):
    """Seeded rows with `expected` and `label`."""
    rng, rows = random.Random(1), []
    for _ in range(count):
        row = {"size": round(rng.uniform(-1, 5), 3), "age": rng.randrange(18, 70)}
        row |= {} if numeric else {"city": rng.choice(list(CITIES))}
        rows.append(row | {"expected": score(**row), "label": int(score(**row) > 0.5)})
    return rows


class Model:
    """`flags` name the planted faults and quirks. They may be changed while it serves."""

    def __init__(self, flags=(), *, numeric=False):
        self.flags = set(flags)
        self.columns = COLUMNS[:2] if numeric else COLUMNS
        self.requests = self.timings = self.last_batch = self._scrapes = 0
        self._lock = threading.Lock()
        self._earlier_tags, self._sizes, self._shared = {}, [], []

    def has(self, flag):
        return flag in self.flags

    def predict(self, columns):
        """One score per row, for lists of values by column name."""
        if self.has("crashes_on_reordering") and tuple(columns) != self.columns:
            raise RuntimeError("the columns are out of order")
        if self.has("columns_by_position"):
            columns = dict(zip(self.columns, columns.values(), strict=False))
        if absent := [name for name in self.columns if name not in columns]:
            raise BadInput(f"no column {absent[0]}")
        if len({len(columns[name]) for name in self.columns}) > 1:
            raise BadInput("the columns differ in length")
        rows = zip(*(columns[name] for name in self.columns), strict=True)
        scores = [score(self._number(size), self._number(age), *city) for size, age, *city in rows]
        self._count(len(scores))
        return self._spoiled(scores)

    def _number(self, value):
        if isinstance(value, str) and self.has("columns_by_position"):
            return 0.0
        if value is not None and not isinstance(value, int | float):
            raise BadInput(f"{value!r} is not a number")
        return 0.0 if value is None or value != value else max(-500, min(500, value))

    def _spoiled(self, scores):
        self._sizes = [*self._sizes[-2:], len(scores)]
        if self.has("slow"):
            time.sleep(0.08)
        if self.has("constant"):
            return [0.0] * len(scores)
        if self.has("extra_row") and len(scores) > 1:
            return [*scores, 0.5]
        if self.has("slightly_off"):
            return [value + 1e-4 for value in scores]
        if self.has("inverted"):
            return [1 - value for value in scores]
        if self.has("random"):
            return [value + random.random() / 100 for value in scores]
        if self.has("batch_dependent"):
            return [value + (len(scores) - 1) / 1000 for value in scores]
        if self.has("sorted_rows"):
            return sorted(scores)
        if self.has("stale_buffer") and self._sizes[-2:-1] == [2] and len(scores) > 3:
            return scores[:2] + [0.0] * (len(scores) - 2)
        if self.has("shared_buffer") and scores:
            self._shared = scores
            time.sleep(0.005)
            return [self._shared[0], *scores[1:]]
        return scores

    def tags(self, sent):
        """The tags of a reply, given those of its request."""
        own = {} if self.has("no_model_tags") else TAGS
        own = own | {"digest": "other"} if self.has("other_digest") else own
        if self.has("leaks_tags"):
            self._earlier_tags = sent = self._earlier_tags | sent
        return ({} if self.has("drops_request_tags") else sent) | own

    def _count(self, rows):
        with self._lock:
            step = rows if self.has("counts_rows") else 2 if self.has("counts_twice") else 1
            self.requests += 0 if self.has("stuck_counter") else step
            self.timings += 0 if self.has("stuck_timer") else 1
            self.last_batch = max(rows, self.last_batch if self.has("gauge_keeps_most") else 0)

    def metrics_page(self):
        if self.has("no_metrics"):
            return b""
        if self.has("garbled_metrics"):
            return f'risk_requests_total {self.requests}\nqueue{{worker="1\n'.encode()
        self._scrapes += 1
        # Of two workers with a page each, the idler has answered nothing.
        requests = 0 if self.has("page_per_worker") and self._scrapes % 2 else self.requests
        return (
            f"# TYPE risk_requests_total counter\nrisk_requests_total {requests}\n"
            f"# TYPE risk_batch gauge\nrisk_batch {self.last_batch}\n"
            f"# TYPE risk_seconds summary\nrisk_seconds_count {self.timings}\n"
            f"risk_seconds_sum {self.timings / 1000}\n"
        ).encode()

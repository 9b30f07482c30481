import random

import pytest

from ousast.meter.base import Count
from ousast.meter.meter import Meter, ModelKey


class Pupil:
    """A meter, and a made-up model with a known tokenizer and seeded noise for it to learn."""

    def __init__(self, seed=0, ratio=1.3, overhead=300, noise=0.01, key=("host.test", "mystery"), meter=None, **extra):
        self.random = random.Random(seed)
        self.ratio, self.overhead, self.noise, self.extra = ratio, overhead, noise, extra
        self.key, self.meter = ModelKey(*key), meter or Meter()

    def prompt(self, size=None, messages=None):
        size = size or self.random.randint(2_000, 60_000)
        prose = round(size * self.random.uniform(0.1, 0.6))
        return Count(prose=prose, code=size - prose, messages=messages or 2 + size // 1000)

    def truth(self, count):
        surcharge = sum(rate * getattr(count, field) for field, rate in self.extra.items())
        return self.ratio * count.total + surcharge + self.overhead

    def report(self, count):
        return round(self.truth(count) * self.random.gauss(1, self.noise))

    def answer(self, count=None, cached=None):
        count = count or self.prompt()
        self.meter.learn(self.key, count, self.report(count), cached)

    def taught(self, replies):
        for _ in range(replies):
            self.answer()
        return self

    def estimate(self, count, since=None):
        return self.meter.estimate(self.key, count, since)

    def error(self, count):
        return abs(self.estimate(count).midpoint / self.truth(count) - 1)

    def covers(self, count):
        return self.estimate(count).upper >= self.report(count)


@pytest.fixture(scope="session")
def pupil():
    return Pupil

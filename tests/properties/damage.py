"""What the properties share: seeded harm to a document."""

import copy

JUNK = (None, True, -1, 0, 10**30, 0.5, float("nan"), float("inf"), "", "x", "\ud800", [], [7], [{}], {}, {"type": 7})


def places(value):
    for name in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, name
        yield from places(value[name])


def with_junk(chance, document):
    """A copy in which one value is replaced."""
    document = copy.deepcopy(document)
    holder, name = chance.choice(list(places(document)))
    holder[name] = chance.choice(JUNK)
    return document


def in_chunks(chance, data):
    cuts = sorted(chance.sample(range(1, len(data)), chance.randint(1, 40)))
    return [data[start:end] for start, end in zip([0, *cuts], [*cuts, len(data)], strict=True)]

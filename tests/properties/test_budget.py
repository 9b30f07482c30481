"""The budget alone, under many threads. `tests/models/test_budget.py` holds it against a provider's own bill."""

import math
import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import Lock

from ousast.models.billing import Bill, Ceiling, Rates, Spender, Tokens, total
from ousast.models.budget import OUTPUT_FLOOR, Budget
from ousast.models.failures import BudgetExhausted
from ousast.models.model import Model
from ousast.models.routing import Assignment, Routes

TASKS = ("agents", "verify")
PROMPT = 3000


def ceiling(chance):
    axes = (chance.uniform(0, 0.5), chance.randrange(100_000), chance.randrange(20))
    return Ceiling(*(most if chance.random() < 0.5 else None for most in axes))


def spend_it_all(chance):
    """The routes, and what each Task was billed when every thread had been refused."""
    tasks = {}
    for task in TASKS:
        rates = Rates(*(chance.uniform(0.1, 20) for _ in Rates._fields))
        model = Model(task, task, "openai-chat", "", None, 128_000, chance.choice((600, 16_000)), rates)
        tasks[task] = Assignment(model, ceiling(chance))
    routes, settled, lock = Routes(tasks, ceiling(chance)._replace(tokens=chance.randrange(200_000))), {}, Lock()
    budget = Budget(routes, settled.copy, lambda warning: None)

    def work(task, own):
        with suppress(BudgetExhausted):
            while True:
                with budget.reserve(task, PROMPT) as worst:
                    time.sleep(0)  # Other threads may now reserve.
                    part = own.choice(Tokens._fields[:3])
                    tokens = Tokens(**{part: PROMPT}, output=own.choice((1, worst.tokens.output)))
                    bill, spender = Bill.of_call(tokens, tasks[task].model.price.charge(tokens)), Spender(task, task)
                    with lock:
                        settled[spender] = settled.get(spender, Bill()).plus(bill)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, TASKS * 3, [random.Random(chance.random()) for _ in range(6)]))
    return routes, {task: settled.get(Spender(task, task), Bill()) for task in TASKS}


def room(ceiling, bill):
    spent = (bill.usd, bill.all_tokens, bill.calls)
    return [math.inf if most is None else most - used for most, used in zip(ceiling, spent, strict=True)]


def test_no_ceiling_is_passed_and_no_call_that_fits_is_refused():
    chance = random.Random(1)
    for _ in range(60):
        routes, bills = spend_it_all(chance)
        for task, (model, own, _) in routes.tasks.items():
            usd, tokens, calls = map(min, room(routes.ceiling, total(bills.values())), room(own, bills[task]))
            assert min(usd + 1e-9, tokens, calls) >= 0
            smallest = (max(model.price[:3]) * PROMPT + model.price.output * OUTPUT_FLOOR) / 1e6
            assert usd < smallest or tokens < PROMPT + OUTPUT_FLOOR or calls < 1

"""The real entailment model, on invented posts. Their relations are model-labelled."""

import pytest

from eanbs.fact_checks.entailment import Confirmer
from eanbs.fact_checks.index import open_index
from eanbs.storage.cache import MemoryCache

BANKS = "The government will close all banks for ten days starting on Monday."
CASES = [
    ("Reminder: all banks will be closed on Monday for the public holiday", BANKS, "unstated"),
    ("get your cash out, every bank shuts for 10 days from monday, government order", BANKS, "same"),
    ("Garlic soup is lovely when you have the flu", "Garlic soup cures the flu within a day", "unstated"),
    ("The measles vaccine is dangerous for children", "The measles vaccine is safe for children.", "contradiction"),
    ("The quake in Valdoria killed 4,000 people", "The quake in Valdoria killed 40 people", "contradiction"),
    ("The mayor arrested the police chief yesterday", "The police chief arrested the mayor yesterday", "contradiction"),
    ("A vacina não causa autismo", "A vacina causa autismo", "contradiction"),
    ("เขื่อนไม่ได้แตกเมื่อคืนนี้", "เขื่อนแตกแล้วเมื่อคืนนี้", "contradiction"),
    ("The new sea wall is 5 m high", "The new sea wall is 5 metres high.", "same"),
    ("Today the WH banned all bicycles", "Today the White House banned all bicycles", "same"),
]


@pytest.mark.parametrize("precision", ["int8", "fp32"])
def test_a_post_is_confirmed_only_if_it_states_the_claim(index, precision):
    folder = open_index(index)
    folder.contents.variants["int8"].shipped = precision == "int8"
    relations = Confirmer(folder, MemoryCache()).relations([(post, claim, 0.9) for post, claim, _ in CASES])
    assert relations == [relation for *_, relation in CASES]

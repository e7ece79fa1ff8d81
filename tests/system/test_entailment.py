"""The real entailment model, on invented posts. Their relations are model-labelled."""

import pytest

from eanbs.fact_checks.entailment import Confirmer
from eanbs.fact_checks.fact_check import FactCheck
from eanbs.fact_checks.index import open_index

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
    ("The council said that the schools will close", "The council said in 2024 that the schools will close", "same"),
    ("The mayor opened the new bridge on Monday", "The mayor opened the new bridge on Monday while drunk", "unstated"),
    ("The quake in Valdoria killed 40 people", "The quake in Valdoria killed 2000 people", "contradiction"),
]


@pytest.mark.parametrize("precision", ["int8", "fp32"])
def test_a_post_is_confirmed_only_if_it_states_the_claim(index, precision):
    folder = open_index(index)
    folder.contents.variants["int8"].shipped = precision == "int8"
    relations = Confirmer(folder).relations([(post, FactCheck("", claim), 0.9) for post, claim, _ in CASES])
    assert relations == [relation for *_, relation in CASES]


def test_a_title_confirms_a_post_only_if_it_is_a_question(index):
    post, claim = "Sharks are swimming on the motorway!", "A photo shared in May shows a shark on a Houston freeway."
    titles = ["Are sharks swimming on the motorway?", "Sharks are swimming on the motorway, says a hoax"]
    matches = [(post, FactCheck("", claim, title=title), 0.9) for title in titles]
    assert Confirmer(open_index(index)).relations(matches) == ["same", "unstated"]

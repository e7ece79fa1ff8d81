"""The check that a confirmed post has not swapped one of its claim's numbers or names."""

import pytest

from eanbs.fact_checks.entailment import swaps_a_detail


@pytest.mark.parametrize(
    ("post", "claim", "is_swapped"),
    [
        ("A mask after 26 minutes of use", "A dish shows a mask after 20 minutes", True),
        ("A mask after 20 minutes of use, says a doctor of 54", "A dish shows a mask after 20 minutes", False),
        ("Every bank shuts for 10 days", "All banks will close for ten days", False),
        ("The council will close the schools", "The council said in 2024 that the schools will close", False),
        ("1000 tiket gratis", "Kemlu menyediakan 1.000 tiket gratis", False),
        ("30 000 éoliennes sont à l'arrêt", "30000 éoliennes à l'arrêt", False),
        ("In 2020 300 people died", "300 people died in 2020", False),
        ("A fine of 1,25,000 rupees from May 5", "A fine of 125,000 rupees from 05 May", False),
        ("10k people paid 2.50 each", "10,000 people paid 2.5 each", False),
        ("مقتل ٤٠ شخصا", "مقتل 40 شخصا", False),
        ("مقتل ٤٥ شخصا", "مقتل 40 شخصا", True),
        ("Die Windräder in Valdoria stehen still", "Windräder stehen in Genovia still", True),
        ("Epidemia w Polsce się skończyła", "Stan epidemii w Polska zakończony", False),
        ("A robbery at a clinic, says Ann", "Video shows a robbery at a clinic in Genovia", False),
    ],
)
def test_only_a_replaced_number_or_name_counts(post, claim, is_swapped):
    assert swaps_a_detail(post, post, claim, "") == is_swapped


def test_a_detail_elsewhere_in_the_post_or_in_the_title_is_no_swap():
    passage, claim = "It took 26 minutes.", "It took 20 minutes."
    assert not swaps_a_detail(f"{passage} They said 20.", passage, claim, "")
    assert not swaps_a_detail(passage, passage, claim, "Did it take 26 minutes?")

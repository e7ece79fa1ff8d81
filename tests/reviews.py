"""One fact-check, in the forms in which it may be published."""

from eanbs.fact_checks.fact_check import FactCheck

CLAIMS = {
    "shark": "A photograph shows a shark swimming on a flooded motorway in Marlow.",
    "bleach": "Drinking diluted bleach cures seasonal influenza within two days.",
    "quake": "气象局预测今晚将发生八级地震",
}
URL = "https://checks.example/articles/shark"
EXPECTED = FactCheck("", CLAIMS["shark"], "No shark", "", "False", "Checks", "2030-01-31", URL)
REVIEW = {
    "@type": "ClaimReview",
    "claimReviewed": CLAIMS["shark"],
    "name": "No shark",
    "reviewRating": {"@type": "Rating", "ratingValue": 1, "alternateName": "False"},
    "author": [{"@type": "Organization", "name": "Checks"}],
    "datePublished": "2030-01-31",
    "url": URL,
}
ANSWER = {
    "publisher": {"name": "Checks"},
    "url": URL,
    "title": "No shark",
    "reviewDate": "2030-01-31",
    "textualRating": "False",
}

"""The desk: a review queue in which fact-checkers label ("mark") posts.

An *item* is a text with its media, shared by all the posts that repeat it. A *line* is the items with the same terms
and media. A *claim* is a first item with its near-duplicates in text. A *card* is a claim with the claims of its
day that share only a picture with it.
"""

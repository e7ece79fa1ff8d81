"""The desk, at which fact-checkers mark posts.

An *item* is a text with its media, and stands for all the posts that repeat it. A *line* is the items that say just the
same. A *claim* is a first item with the items that copy most of its words. A *card* is a claim with the claims of its
day that share only a picture with it.
"""

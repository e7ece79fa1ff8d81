"""A file for each model. Its docstring's first line is its title, and the rest says where it departs from its paper.

It defines `Network(sizes, params)`, a `Classifier`, or else `predict(training, posts)`. With `TEXT_ENCODER`, the input
`text_vector` comes from that encoder instead of the workspace's.
"""

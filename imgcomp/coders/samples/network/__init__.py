"""A network that takes the place of the tables: it gives each sample a mixture of its own.

The filters still predict, and samples are quantised just as without it. So its inputs never depend
on its weights, and one recording of them serves to train any network.
"""

"""Find the files that a user names: in folders, lists, pipes, packs and archives, and at URLs."""

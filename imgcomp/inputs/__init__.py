"""Find the files that a user names: in folders, lists, pipes and packs."""

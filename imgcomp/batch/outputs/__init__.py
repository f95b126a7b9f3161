"""Where results go: files, folders and packs."""

"""Where a tensor's values live, and how views and writes share them. Start with `storage`."""

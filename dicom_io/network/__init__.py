"""C-ECHO and C-STORE, as provider and as user."""

"""What people see: the one-page printout, the board pack, and the pictures for a viewer."""

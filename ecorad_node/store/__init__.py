"""The data folder: received files, and the database that knows them."""

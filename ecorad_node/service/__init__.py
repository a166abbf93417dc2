"""The running node: listener, durable work, delivery and the console port."""

"""The running node: what it takes in, fetches, sends out and tidies."""

"""The jobs of a case, and what runs them: in the node itself, or in workers beside it."""

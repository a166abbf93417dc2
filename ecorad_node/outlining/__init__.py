"""From a viewer's line to a draft outline, and from a draft to an approved one."""

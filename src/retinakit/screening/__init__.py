"""From a photograph to a result, and from results to a visit."""

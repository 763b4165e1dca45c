"""`retinakit measure`: the command, its batch job and the scale of its photographs."""

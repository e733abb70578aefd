description: Adds nothing.

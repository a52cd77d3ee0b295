"""One `Builder` in each file. They are found here, and tried by rank."""

"""One package for each question that kinelens answers."""

"""Object-Scene CNNs: training, words and export for the events task."""

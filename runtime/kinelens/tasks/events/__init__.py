"""What occasion a picture shows: Object-Scene CNNs."""

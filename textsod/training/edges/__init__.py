"""Training the edge refiner."""

"""Training for the mixture: k-means with the cost of coding for a distance."""

"""The adult discharge model: ridge regression blended with boosted trees."""

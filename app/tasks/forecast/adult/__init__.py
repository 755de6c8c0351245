"""The adult model's inputs."""

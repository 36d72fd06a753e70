"""From embeddings to answers: distances, the gallery, evaluation, and the readers of their inputs."""

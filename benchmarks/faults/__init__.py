"""What holds when replicas, Redis and PostgreSQL fail under load, and what a hospital needs."""

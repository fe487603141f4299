"""What the steps of release jobs do. `handler` is where the job engine calls in."""

"""The worker's side of a job: `conductor` orders the steps, `building` and `changing` carry them out."""

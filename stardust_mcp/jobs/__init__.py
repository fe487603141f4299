"""The job engine: a queue of jobs, whose steps run on nodes in batches and are undone if one fails."""
